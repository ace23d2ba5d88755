//! Everything that fbatch asks of the NATS server, as blocking calls.
//!
//! Each call ends in bounded time, connects first if need be, and is safe to repeat.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_nats::Subject;
use async_nats::connection::State;
use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoError, ConsumerInfoErrorKind};
use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind, ObjectMetadata};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use base64::Engine;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::bucket::{self, Versioned};
pub use super::connection::MACHINE_INFO_TTL;
use super::connection::{self, Connection, NatsResult, REQUEST_TIMEOUT};
use super::messages::{JobRecord, MachineInfo, topic};
use super::wakeup::{Subscriptions, WakeSignal};
use crate::base::error::{IoContext, LogErr};
use crate::cluster::error::{ClusterError, ClusterResult};
use crate::cluster::locked;
use crate::model::config::Cluster;

/// How long a caller waits before it repeats a call that failed.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How long an empty queue is given to produce a job.
const FETCH_TIMEOUT: Duration = Duration::from_millis(50);
const CHUNK_BYTES: usize = 128 * 1024;

/// A client that any number of threads may share.
pub struct NatsClient {
    settings: Cluster,
    root: PathBuf,
    runtime: Handle,
    subscriptions: Arc<Subscriptions>,
    state: Mutex<ConnectionState>,
    /// Dropping it ends the runtime's thread.
    _shutdown: oneshot::Sender<()>,
}

#[derive(Default)]
struct ConnectionState {
    connection: Option<Arc<Connection>>,
    /// How many connections have been made.
    epoch: u64,
    /// Lets many threads share one try at connecting.
    last_failure: Option<ConnectFailure>,
}

struct ConnectFailure {
    at: Instant,
    message: String,
}

/// A job that the server has handed to this machine.
pub struct Delivery {
    pub claim_id: String,
    reply_to: Subject,
}

impl NatsClient {
    /// Fails if the settings are wrong, but not if the server is down: each call tries it again.
    pub fn connect(settings: &Cluster, root: &Path) -> ClusterResult<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start a client in", root)?;
        let handle = runtime.handle().clone();
        let (shutdown, on_shutdown) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(on_shutdown))
            .context("start a client in", root)?;

        let client = Self {
            settings: settings.clone(),
            root: root.to_owned(),
            runtime: handle,
            subscriptions: Arc::default(),
            state: Mutex::default(),
            _shutdown: shutdown,
        };
        match client.connection() {
            Err(error @ ClusterError::Settings(_)) => Err(error),
            _ => Ok(client),
        }
    }

    /// The runtime that the client's own thread drives.
    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Counts connections. When it changes, the server may have lost everything.
    pub fn epoch(&self) -> u64 {
        locked(&self.state).epoch
    }

    /// A wake-up that is notified of other processes' hints on `topic`.
    pub fn subscribe(&self, topic: &str) -> Arc<WakeSignal> {
        self.subscriptions.subscribe(topic)
    }

    /// Wakes the subscribers to `topic`. A hint that is lost only delays them.
    pub fn hint(&self, topic: &str) {
        let subject = connection::hint_subject(&self.settings.name, topic);
        self.call(async |connection| Ok(connection.client.publish(subject, "".into()).await?))
            .log_debug();
    }

    /// The ids of the claims that have a record.
    pub fn record_ids(&self) -> ClusterResult<Vec<String>> {
        self.call(async |connection| bucket::keys(&connection.records).await)
    }

    pub fn record(&self, claim_id: &str) -> ClusterResult<Option<Versioned<JobRecord>>> {
        self.call(async |connection| bucket::get(&connection.records, claim_id).await)
    }

    /// Creates the claim's record, unless it has one.
    pub fn create_record(&self, claim_id: &str, record: &JobRecord) -> ClusterResult<()> {
        self.call(async |connection| {
            bucket::compare_and_set(&connection.records, claim_id, record, bucket::ABSENT).await?;
            Ok(())
        })
    }

    /// Changes the claim's record atomically, and returns it as it then is.
    ///
    /// `change` returns whether to write the record. It is called again after a lost race.
    pub fn update_record(
        &self,
        claim_id: &str,
        mut change: impl FnMut(&mut JobRecord) -> bool,
    ) -> ClusterResult<Option<JobRecord>> {
        self.call(async |connection| {
            let records = &connection.records;
            while let Some(Versioned {
                mut value,
                revision,
            }) = bucket::get(records, claim_id).await?
            {
                if !change(&mut value)
                    || bucket::compare_and_set(records, claim_id, &value, revision).await?
                {
                    return Ok(Some(value));
                }
            }
            Ok(None)
        })
    }

    /// Puts the job in its queue, unless it is there.
    pub fn enqueue(&self, claim_id: &str, record: &JobRecord) -> ClusterResult<()> {
        let subject = connection::job_subject(&self.settings.name, &record.queue, claim_id);

        let is_new = self.call(async |connection| {
            self.ensure_consumer(connection, &record.queue).await?;
            if find_message(connection, &subject).await?.is_some() {
                return Ok(false);
            }

            let stored = connection.jetstream.publish(subject, "".into()).await?;
            stored.await?;
            Ok(true)
        })?;

        if is_new {
            self.hint(topic::NEW_JOB);
        }
        Ok(())
    }

    /// Removes every trace of a job. The record goes last, since it leads to the rest.
    pub fn delete_job(&self, claim_id: &str, record: &JobRecord) -> ClusterResult<()> {
        self.delete_archive(claim_id)?;
        for execution in &record.executions {
            self.delete_archive(&execution.id)?;
        }

        let subject = connection::job_subject(&self.settings.name, &record.queue, claim_id);
        self.call(async |connection| {
            if let Some(sequence) = find_message(connection, &subject).await? {
                // A machine's acknowledgement may remove it first.
                connection.jobs.delete_message(sequence).await.log_debug();
            }
            bucket::purge(&connection.records, claim_id).await
        })
    }

    /// Takes one job from a queue. A second would use up its lease while it waited.
    pub fn fetch(&self, queue: &str) -> ClusterResult<Option<Delivery>> {
        self.call(async |connection| {
            let Some(consumer) = find_consumer(connection, queue).await? else {
                return Ok(None);
            };

            let request = consumer.batch().max_messages(1).expires(FETCH_TIMEOUT);
            let Some(message) = request.messages().await?.next().await.transpose()? else {
                return Ok(None);
            };
            Ok(message.reply.clone().map(|reply_to| Delivery {
                claim_id: connection::last_token(&message.subject).to_owned(),
                reply_to,
            }))
        })
    }

    /// Tells the server that the job is being worked on, so that it goes to no other machine yet.
    pub fn report_progress(&self, delivery: &Delivery) {
        self.reply(delivery, AckKind::Progress);
    }

    /// Removes the job from its queue, even if another machine has it by now.
    pub fn acknowledge(&self, delivery: &Delivery) {
        self.reply(delivery, AckKind::Ack);
    }

    /// Stores the file at `path` as the archive `name`.
    pub fn upload(&self, name: &str, path: &Path) -> ClusterResult<()> {
        let mut file = tokio::fs::File::from_std(File::open(path).context("read", path)?);
        self.call(async |connection| {
            // The server refuses a message that is over its `max_payload`.
            let chunk_bytes = CHUNK_BYTES.min(connection.client.max_payload() / 2);
            let metadata = ObjectMetadata {
                chunk_size: Some(chunk_bytes),
                ..name.into()
            };
            connection.archives.put(metadata, &mut file).await?;
            Ok(())
        })
    }

    /// Writes the archive `name` to `path`, and checks its digest. False if there is none.
    pub fn download(&self, name: &str, path: &Path) -> ClusterResult<bool> {
        let mut file = tokio::fs::File::from_std(File::create(path).context("write", path)?);

        // The inner result is the file's, whose failure says nothing about the connection.
        let written = self.call(async |connection| {
            let mut archive = match connection.archives.get(name).await {
                Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(Ok(false)),
                result => result?,
            };

            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let read = archive.read(&mut buffer);
                let length = tokio::time::timeout(REQUEST_TIMEOUT * 3, read).await??;
                if length == 0 {
                    return Ok(file.flush().await.map(|()| true));
                }
                if let Err(error) = file.write_all(&buffer[..length]).await {
                    return Ok(Err(error));
                }
            }
        })?;
        Ok(written.context("write", path)?)
    }

    /// Removes an archive, if it exists. The library's `delete` would leave a marker for each.
    pub fn delete_archive(&self, name: &str) -> ClusterResult<()> {
        self.call(async |connection| {
            let info = match connection.archives.info(name).await {
                Err(error) if error.kind() == InfoErrorKind::NotFound => return Ok(()),
                result => result?,
            };

            let encoded_name = base64::engine::general_purpose::URL_SAFE.encode(name);
            let chunks = format!("$O.{}.C.{}", info.bucket, info.nuid);
            let metadata = format!("$O.{}.M.{encoded_name}", info.bucket);
            for subject in [chunks, metadata] {
                connection.archive_stream.purge().filter(subject).await?;
            }
            Ok(())
        })
    }

    /// Publishes what the node `node_id` offers, for [`MACHINE_INFO_TTL`].
    pub fn announce_machine(&self, node_id: &str, info: &MachineInfo) -> ClusterResult<()> {
        self.call(async |connection| bucket::put(&connection.machines, node_id, info).await)
    }

    pub fn withdraw_machine(&self, node_id: &str) -> ClusterResult<()> {
        self.call(async |connection| bucket::purge(&connection.machines, node_id).await)
    }

    /// The machines that have announced themselves.
    pub fn machines(&self) -> ClusterResult<Vec<MachineInfo>> {
        self.call(async |connection| bucket::values(&connection.machines).await)
    }

    /// A reply that is lost only costs another delivery.
    fn reply(&self, delivery: &Delivery, kind: AckKind) {
        let subject = delivery.reply_to.clone();
        self.call(async |connection| Ok(connection.client.publish(subject, kind.into()).await?))
            .log_debug();
    }

    async fn ensure_consumer(&self, connection: &Connection, queue: &str) -> NatsResult<()> {
        if locked(&connection.consumers).contains_key(queue) {
            return Ok(());
        }

        // Deliveries are not limited here: not all of them start the job, and its record counts
        // those that do.
        let config = pull::Config {
            durable_name: Some(queue.to_owned()),
            filter_subject: connection::job_subject(&self.settings.name, queue, "*"),
            ack_policy: AckPolicy::Explicit,
            ack_wait: self.settings.lease.0,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let consumer = connection.jobs.create_consumer(config).await?;
        locked(&connection.consumers).insert(queue.to_owned(), consumer);
        Ok(())
    }

    /// Runs `request` on the current connection, and drops that connection if it fails.
    fn call<T>(&self, request: impl AsyncFnOnce(&Connection) -> NatsResult<T>) -> ClusterResult<T> {
        let connection = self.connection()?;

        self.runtime
            .block_on(request(&connection))
            .map_err(|error| {
                // Another thread may have replaced the connection already.
                locked(&self.state)
                    .connection
                    .take_if(|current| Arc::ptr_eq(current, &connection));

                let url = &self.settings.url;
                ClusterError::Unavailable(format!("a call to the server at {url} failed: {error}"))
            })
    }

    fn connection(&self) -> ClusterResult<Arc<Connection>> {
        let mut state = locked(&self.state);
        if let Some(connection) = &state.connection
            && connection.client.connection_state() == State::Connected
        {
            return Ok(Arc::clone(connection));
        }

        state.connection = None;
        if let Some(failure) = &state.last_failure
            && failure.at.elapsed() < RETRY_INTERVAL / 2
        {
            return Err(ClusterError::Unavailable(failure.message.clone()));
        }

        let open = Connection::open(&self.settings, &self.root, Arc::clone(&self.subscriptions));
        match self.runtime.block_on(open) {
            Ok(connection) => {
                state.epoch += 1;
                state.last_failure = None;
                Ok(Arc::clone(state.connection.insert(Arc::new(connection))))
            }
            Err(error) => {
                state.last_failure = Some(ConnectFailure {
                    at: Instant::now(),
                    message: error.to_string(),
                });
                Err(error)
            }
        }
    }
}

/// The sequence number of the job with this subject, if it is in its queue.
async fn find_message(connection: &Connection, subject: &str) -> NatsResult<Option<u64>> {
    match connection
        .jobs
        .get_last_raw_message_by_subject(subject)
        .await
    {
        Ok(message) => Ok(Some(message.sequence)),
        Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// `None` until a coordinator has put a job in the queue.
async fn find_consumer(connection: &Connection, queue: &str) -> NatsResult<Option<PullConsumer>> {
    if let Some(consumer) = locked(&connection.consumers).get(queue) {
        return Ok(Some(consumer.clone()));
    }

    let consumer: PullConsumer = match connection.jobs.get_consumer(queue).await {
        Err(error) if is_missing_consumer(&error) => return Ok(None),
        result => result?,
    };
    locked(&connection.consumers).insert(queue.to_owned(), consumer.clone());
    Ok(Some(consumer))
}

fn is_missing_consumer(error: &async_nats::Error) -> bool {
    error
        .downcast_ref::<ConsumerInfoError>()
        .is_some_and(|error| error.kind() == ConsumerInfoErrorKind::NotFound)
}
