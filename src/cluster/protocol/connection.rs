//! One connection to the NATS server, with the streams and buckets that fbatch needs in place.
//!
//! A connection that fails is replaced and never resumed. A server that has lost its data then
//! needs no special case, since each new connection creates whatever is missing.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::object_store::ObjectStore;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, kv};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Subscriber};
use futures_util::StreamExt;

use super::credentials;
use super::streams::{JOB_TTL, Streams};
use super::wakeup::Subscriptions;
use crate::cluster::error::{ClusterError, ClusterResult};
use crate::model::config::Cluster;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server keeps a machine's announcement unless it is renewed.
pub const MACHINE_INFO_TTL: Duration = Duration::from_secs(60);

/// The result of calls to the NATS library, which has an error type for each call.
pub type NatsResult<T> = Result<T, async_nats::Error>;

pub struct Connection {
    pub client: Client,
    pub jetstream: jetstream::Context,
    /// Has an empty message for each job that waits or runs. Its subject names the queue and claim.
    pub jobs: Stream,
    /// Each `JobRecord`, by the id of its claim.
    pub records: kv::Store,
    /// Each `MachineInfo`.
    pub machines: kv::Store,
    /// Requests by the id of their claim, and results by the id of their execution.
    pub archives: ObjectStore,
    /// The stream that stores `archives`.
    pub archive_stream: Stream,
    /// By queue.
    pub consumers: Mutex<HashMap<String, PullConsumer>>,
    hint_task: tokio::task::AbortHandle,
}

impl Connection {
    /// Connects, and passes every hint to `subscriptions` until the connection is dropped.
    pub async fn open(
        settings: &Cluster,
        root: &Path,
        subscriptions: Arc<Subscriptions>,
    ) -> ClusterResult<Self> {
        let url = &settings.url;
        let mut options = ConnectOptions::new()
            .name("fbatch")
            // Servers that this one advertises have not passed the check that `url` has.
            .ignore_discovered_servers()
            .no_echo()
            .max_reconnects(1)
            .require_tls(settings.requires_tls())
            .connection_timeout(CONNECT_TIMEOUT);
        if settings.tls_first {
            options = options.tls_first();
        }

        let client = credentials::apply(options, settings, root)?
            .connect(url)
            .await
            .map_err(|error| explain_connect_error(settings, &error))?;

        let connection = Self::ensure_streams(client, &settings.name, subscriptions).await;
        connection.map_err(|error| {
            ClusterError::Unavailable(format!(
                "the server at {url} cannot keep streams: {error}; is JetStream on (`-js`), and has the \
                 account room?"
            ))
        })
    }

    /// The names of the streams are shared with other versions of fbatch, and must not change.
    async fn ensure_streams(
        client: Client,
        cluster: &str,
        subscriptions: Arc<Subscriptions>,
    ) -> NatsResult<Self> {
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIMEOUT);

        let archive_bucket = format!("fbatch_{cluster}_parcels");
        let record_bucket = format!("fbatch_{cluster}_slips");
        let machine_bucket = format!("fbatch_{cluster}_machines");

        let streams = Streams::new(&jetstream).await;
        let jobs = streams.ensure_job_queue(cluster).await?;
        let archive_stream = streams.ensure_object_store(&archive_bucket).await?;
        let records = streams.ensure_bucket(&record_bucket, JOB_TTL).await?;
        let machines = streams
            .ensure_bucket(&machine_bucket, MACHINE_INFO_TTL)
            .await?;
        let archives = jetstream.get_object_store(archive_bucket).await?;

        let hints = client.subscribe(hint_subject(cluster, "*")).await?;
        let hint_task = tokio::spawn(forward_hints(hints, subscriptions)).abort_handle();

        Ok(Self {
            client,
            jetstream,
            jobs,
            records,
            machines,
            archives,
            archive_stream,
            consumers: Mutex::default(),
            hint_task,
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.hint_task.abort();
    }
}

pub fn hint_subject(cluster: &str, topic: &str) -> String {
    format!("fbatch.{cluster}.hints.{topic}")
}

pub fn job_subject(cluster: &str, queue: &str, claim_id: &str) -> String {
    format!("fbatch.{cluster}.jobs.{queue}.{claim_id}")
}

/// The topic of a [`hint_subject`], or the claim's id in a [`job_subject`].
pub fn last_token(subject: &str) -> &str {
    subject.rsplit_once('.').map_or(subject, |(_, last)| last)
}

async fn forward_hints(mut hints: Subscriber, subscriptions: Arc<Subscriptions>) {
    while let Some(hint) = hints.next().await {
        subscriptions.notify(last_token(&hint.subject));
    }
}

fn explain_connect_error(settings: &Cluster, error: &ConnectError) -> ClusterError {
    let url = &settings.url;
    match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            ClusterError::Settings(format!(
                "the server at {url} refused the credentials; check those that [cluster] names in \
                 fbatch.toml"
            ))
        }
        _ if is_tls_error(error) => ClusterError::Settings(format!(
            "TLS with the server at {url} failed: {error}; check `url` and the certificates in \
             [cluster]"
        )),
        // Each side then waits for the other to speak first.
        ConnectErrorKind::TimedOut if settings.requires_tls() && !settings.tls_first => {
            ClusterError::Unavailable(format!(
                "the server at {url} does not answer: {error}; if it has `handshake_first`, set \
                 `tls_first = true` in [cluster]"
            ))
        }
        _ => ClusterError::Unavailable(format!("the server at {url} does not answer: {error}")),
    }
}

fn is_tls_error(error: &ConnectError) -> bool {
    // A refused certificate arrives as an I/O error.
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    error.kind() == ConnectErrorKind::Tls
        || cause.is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData)
}
