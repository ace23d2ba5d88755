//! All that fbatch asks of the server, as blocking calls. Each ends in bounded time, and each is safe to repeat.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_nats::Subject;
use async_nats::connection::State;
use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::context::{ConsumerInfoError, ConsumerInfoErrorKind};
use async_nats::jetstream::kv::{self, UpdateErrorKind};
use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use base64::Engine;
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::connection::{Failure, Link, PATIENCE};
use super::messages::{self, MachineInfo, Slip};
use super::wakeup::{Belfry, Bell};
use crate::base::error::{Error, IoContext, Result};
use crate::cluster::locked;
use crate::model::config::Cluster;

/// The wait before what has failed is tried again.
pub const RETRY: Duration = Duration::from_millis(500);
/// How long an empty lane is given to produce a job.
const FETCH: Duration = Duration::from_millis(50);

pub struct Server {
    cluster: Cluster,
    root: PathBuf,
    runtime: Handle,
    belfry: Arc<Belfry>,
    tie: Mutex<Tie>,
    /// Dropping it ends the runtime's thread.
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
struct Tie {
    link: Option<Arc<Link>>,
    made: u64,
    /// Many threads share one try.
    failed: Option<(Instant, String)>,
}

/// A job that JetStream has handed to this machine.
pub struct Delivery {
    pub ticket: String,
    reply: Subject,
}

impl Server {
    /// Fails if the settings are at fault. A server that is down is tried again by each call.
    pub fn reach(cluster: &Cluster, root: &Path) -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start a client in", root)?;
        let ((running, stopped), handle) = (oneshot::channel(), runtime.handle().clone());
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(stopped))
            .context("start a client in", root)?;
        let server = Self {
            cluster: cluster.clone(),
            root: root.to_owned(),
            runtime: handle,
            belfry: Arc::default(),
            tie: Mutex::default(),
            _running: running,
        };
        match server.link() {
            Err(error @ Error::Usage(_)) => Err(error),
            _ => Ok(server),
        }
    }

    fn link(&self) -> Result<Arc<Link>> {
        let mut tie = locked(&self.tie);
        if let Some(link) = tie
            .link
            .as_ref()
            .filter(|link| link.client.connection_state() == State::Connected)
        {
            return Ok(Arc::clone(link));
        }
        tie.link = None;
        if let Some((_, why)) = tie
            .failed
            .as_ref()
            .filter(|(at, _)| at.elapsed() < RETRY / 2)
        {
            return Err(Error::Refused(why.clone()));
        }
        let opened = self.runtime.block_on(Link::open(
            &self.cluster,
            &self.root,
            Arc::clone(&self.belfry),
        ));
        let link = Arc::new(
            opened.inspect_err(|error| tie.failed = Some((Instant::now(), error.to_string())))?,
        );
        *tie = Tie {
            link: Some(Arc::clone(&link)),
            made: tie.made + 1,
            failed: None,
        };
        Ok(link)
    }

    fn ask<T>(&self, question: impl AsyncFnOnce(&Link) -> Result<T, Failure>) -> Result<T> {
        let link = self.link()?;
        self.runtime.block_on(question(&link)).map_err(|error| {
            locked(&self.tie)
                .link
                .take_if(|current| Arc::ptr_eq(current, &link));
            Error::Refused(format!(
                "a call to the server at {} failed: {error}",
                self.cluster.url
            ))
        })
    }

    /// Counts connections. When it changes, the server may have forgotten everything.
    pub fn epoch(&self) -> u64 {
        locked(&self.tie).made
    }

    /// Calls `heard` with each INT (`false`) and TERM (`true`).
    pub fn on_signal(&self, heard: impl Fn(bool) + Clone + Send + 'static) -> Result<()> {
        let _inside = self.runtime.enter();
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let mut signals = signal(kind).context("watch for signals in", &self.root)?;
            let heard = heard.clone();
            self.runtime.spawn(async move {
                while signals.recv().await.is_some() {
                    heard(kind == SignalKind::terminate());
                }
            });
        }
        Ok(())
    }

    pub fn listen(&self, topic: &str) -> Arc<Bell> {
        self.belfry.hang(topic)
    }

    pub fn hint(&self, topic: &str) {
        let subject = format!("fbatch.{}.hints.{topic}", self.cluster.name);
        let _ = self.ask(async |link| Ok(link.client.publish(subject, "".into()).await?));
    }

    /// A ticket's slip, with a number that changes whenever it is written.
    pub fn slip(&self, ticket: &str) -> Result<Option<(Slip, u64)>> {
        self.ask(async |link| read(&link.slips, ticket).await)
    }

    /// Does nothing if the ticket has a slip.
    pub fn create(&self, ticket: &str, slip: &Slip) -> Result<()> {
        self.ask(async |link| write(&link.slips, ticket, slip, 0).await.map(drop))
    }

    /// Writes the slip back if `change` returns true, and returns it as it then stands.
    pub fn amend(
        &self,
        ticket: &str,
        mut change: impl FnMut(&mut Slip) -> bool,
    ) -> Result<Option<Slip>> {
        self.ask(async |link| {
            while let Some((mut slip, revision)) = read(&link.slips, ticket).await? {
                if !change(&mut slip) || write(&link.slips, ticket, &slip, revision).await? {
                    return Ok(Some(slip));
                }
            }
            Ok(None)
        })
    }

    pub fn tickets(&self) -> Result<Vec<String>> {
        self.ask(async |link| keys(&link.slips).await)
    }

    /// Puts the ticket in its lane, unless it is there.
    pub fn offer(&self, ticket: &str, slip: &Slip) -> Result<()> {
        let lane = format!("fbatch.{}.jobs.{}", self.cluster.name, slip.lane);
        let published = self.ask(async |link| {
            if !locked(&link.consumers).contains_key(&slip.lane) {
                // Deliveries are not limited here: not all of them are starts, and the slip counts those.
                let config = pull::Config {
                    durable_name: Some(slip.lane.clone()),
                    filter_subject: format!("{lane}.*"),
                    ack_policy: AckPolicy::Explicit,
                    ack_wait: self.cluster.lease.0,
                    max_ack_pending: -1,
                    ..pull::Config::default()
                };
                let consumer = link.jobs.create_consumer(config).await?;
                locked(&link.consumers).insert(slip.lane.clone(), consumer);
            }
            let absent = self.sequence(link, ticket, slip).await?.is_none();
            if absent {
                link.context
                    .publish(format!("{lane}.{ticket}"), "".into())
                    .await?
                    .await?;
            }
            Ok(absent)
        })?;
        if published {
            self.hint(messages::OFFERS);
        }
        Ok(())
    }

    async fn sequence(
        &self,
        link: &Link,
        ticket: &str,
        slip: &Slip,
    ) -> Result<Option<u64>, Failure> {
        let subject = format!("fbatch.{}.jobs.{}.{ticket}", self.cluster.name, slip.lane);
        match link.jobs.get_last_raw_message_by_subject(&subject).await {
            Ok(message) => Ok(Some(message.sequence)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes every trace of a ticket. The slip goes last, since it leads to the rest.
    pub fn erase(&self, ticket: &str, slip: &Slip) -> Result<()> {
        std::iter::once(ticket)
            .chain(slip.takes.iter().map(|take| &*take.id))
            .try_for_each(|name| self.discard(name))?;
        self.ask(async |link| {
            if let Some(sequence) = self.sequence(link, ticket, slip).await? {
                // A machine's acknowledgement may get there first.
                let _ = link.jobs.delete_message(sequence).await;
            }
            forget(&link.slips, ticket).await
        })
    }

    /// One job, since a second would run out its lease while it waited.
    pub fn fetch(&self, lane: &str) -> Result<Option<Delivery>> {
        self.ask(async |link| {
            let known = locked(&link.consumers).get(lane).cloned();
            let is_missing = |error: &Failure| {
                error.downcast_ref().is_some_and(|e: &ConsumerInfoError| {
                    e.kind() == ConsumerInfoErrorKind::NotFound
                })
            };
            let consumer = match known {
                Some(consumer) => consumer,
                None => match link.jobs.get_consumer(lane).await {
                    Err(error) if is_missing(&error) => return Ok(None),
                    found => found?,
                },
            };
            locked(&link.consumers).insert(lane.to_owned(), consumer.clone());
            let mut batch = consumer
                .batch()
                .max_messages(1)
                .expires(FETCH)
                .messages()
                .await?;
            let Some(job) = batch.next().await.transpose()? else {
                return Ok(None);
            };
            let ticket = job
                .subject
                .rsplit('.')
                .next()
                .unwrap_or_default()
                .to_owned();
            Ok(job.reply.clone().map(|reply| Delivery { ticket, reply }))
        })
    }

    /// An answer that gets lost costs only another delivery.
    pub fn answer(&self, delivery: &Delivery, answer: AckKind) {
        let _ = self.ask(async |link| {
            Ok(link
                .client
                .publish(delivery.reply.clone(), answer.into())
                .await?)
        });
    }

    pub fn upload(&self, name: &str, path: &Path) -> Result<()> {
        let mut file = tokio::fs::File::from_std(std::fs::File::open(path).context("read", path)?);
        self.ask(async |link| Ok(link.parcels.put(name, &mut file).await.map(drop)?))
    }

    /// False if the store has no such parcel. The client checks its digest.
    pub fn download(&self, name: &str, path: &Path) -> Result<bool> {
        let mut file =
            tokio::fs::File::from_std(std::fs::File::create(path).context("write", path)?);
        let written = self.ask(async |link| {
            let mut parcel = match link.parcels.get(name).await {
                Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(Ok(false)),
                found => found?,
            };
            let mut buffer = vec![0; 128 * 1024];
            loop {
                let length = tokio::time::timeout(PATIENCE * 3, parcel.read(&mut buffer)).await??;
                if length == 0 {
                    return Ok(file.flush().await.map(|()| true));
                }
                if let Err(error) = file.write_all(&buffer[..length]).await {
                    return Ok(Err(error));
                }
            }
        })?;
        written.context("write", path)
    }

    /// The store's own `delete` would leave a marker for each parcel.
    pub fn discard(&self, name: &str) -> Result<()> {
        self.ask(async |link| {
            let info = match link.parcels.info(name).await {
                Err(error) if error.kind() == InfoErrorKind::NotFound => return Ok(()),
                found => found?,
            };
            let encoded = base64::engine::general_purpose::URL_SAFE.encode(name);
            for subject in [format!("C.{}", info.nuid), format!("M.{encoded}")] {
                link.chunks
                    .purge()
                    .filter(format!("$O.{}.{subject}", info.bucket))
                    .await?;
            }
            Ok(())
        })
    }

    /// Puts up a machine's notice, or with `None` takes it down.
    pub fn post(&self, id: &str, notice: Option<&MachineInfo>) -> Result<()> {
        self.ask(async |link| match notice {
            Some(notice) => Ok(link
                .notices
                .put(id, serde_json::to_vec(notice)?.into())
                .await
                .map(drop)?),
            None => forget(&link.notices, id).await,
        })
    }

    pub fn notices(&self) -> Result<Vec<MachineInfo>> {
        self.ask(async |link| {
            let mut notices = Vec::new();
            for key in keys(&link.notices).await? {
                notices.extend(read(&link.notices, &key).await?.map(|(notice, _)| notice));
            }
            Ok(notices)
        })
    }
}

/// A value that this version cannot read counts as none.
async fn read<T: serde::de::DeserializeOwned>(
    bucket: &kv::Store,
    key: &str,
) -> Result<Option<(T, u64)>, Failure> {
    let entry = bucket.entry(key).await?;
    Ok(entry.and_then(|entry| Some((serde_json::from_slice(&entry.value).ok()?, entry.revision))))
}

/// False if another writer came first.
async fn write(bucket: &kv::Store, key: &str, slip: &Slip, revision: u64) -> Result<bool, Failure> {
    match bucket
        .update(key, serde_json::to_vec(slip)?.into(), revision)
        .await
    {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(false),
        Err(error) => Err(error.into()),
    }
}

async fn forget(bucket: &kv::Store, key: &str) -> Result<(), Failure> {
    Ok(bucket
        .stream
        .purge()
        .filter(format!("{}{key}", bucket.prefix))
        .await
        .map(drop)?)
}

async fn keys(bucket: &kv::Store) -> Result<Vec<String>, Failure> {
    let mut subjects = bucket
        .stream
        .info_with_subjects(format!("{}>", bucket.prefix))
        .await?;
    let mut keys = Vec::new();
    while let Some((subject, _)) = subjects.try_next().await? {
        keys.extend(subject.strip_prefix(&bucket.prefix).map(str::to_owned));
    }
    keys.sort();
    Ok(keys)
}
