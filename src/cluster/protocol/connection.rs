//! One connection to the server, with the streams in place. A link that fails is replaced, never fixed: a server
//! that has lost its data then looks like any other that has come back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::object_store::ObjectStore;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, kv};
use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use futures_util::StreamExt;

use super::wakeup::Belfry;
use crate::base::error::{Error, Result};
use crate::model::config::Cluster;

pub const PATIENCE: Duration = Duration::from_secs(10);
/// What nobody comes to collect is dropped after this long.
const KEEP: Duration = Duration::from_secs(30 * 86_400);
/// How long a machine's notice outlives it.
pub const NOTICE_LIFE: Duration = Duration::from_secs(60);

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Link {
    pub client: Client,
    pub context: jetstream::Context,
    pub jobs: Stream,
    pub slips: kv::Store,
    pub notices: kv::Store,
    pub parcels: ObjectStore,
    /// The stream under `parcels`.
    pub chunks: Stream,
    /// By lane.
    pub consumers: Mutex<HashMap<String, PullConsumer>>,
    hints: tokio::task::AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.hints.abort();
    }
}

impl Link {
    /// [`Error::Usage`] means that a person must fix the settings; any other error may pass.
    pub async fn open(cluster: &Cluster, root: &Path, belfry: Arc<Belfry>) -> Result<Self> {
        let url = &cluster.url;
        let client = options(cluster, root)?.connect(url).await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => Error::Usage(format!(
                "the server at {url} refused the credentials; check those that [cluster] names in fbatch.toml"
            )),
            kind if kind == ConnectErrorKind::Tls || is_about_tls(&error) => Error::Usage(format!(
                "TLS with the server at {url} failed: {error}; check `url` and the certificates in [cluster]"
            )),
            _ => Error::Refused(format!("the server at {url} does not answer: {error}")),
        })?;
        Self::furnish(client, &cluster.name, belfry)
            .await
            .map_err(|error| {
                Error::Refused(format!(
                    "the server at {url} cannot keep streams: {error}; is JetStream on (`-js`)?"
                ))
            })
    }

    async fn furnish(client: Client, name: &str, belfry: Arc<Belfry>) -> Result<Self, Failure> {
        let mut context = jetstream::new(client.clone());
        context.set_timeout(PATIENCE);
        let jobs = stream::Config {
            name: format!("fbatch_{name}_jobs"),
            subjects: vec![format!("fbatch.{name}.jobs.>")],
            retention: RetentionPolicy::WorkQueue,
            max_age: KEEP,
            ..stream::Config::default()
        };
        let store = format!("fbatch_{name}_parcels");
        let chunks = stream::Config {
            name: format!("OBJ_{store}"),
            subjects: vec![format!("$O.{store}.C.>"), format!("$O.{store}.M.>")],
            max_age: KEEP,
            discard: DiscardPolicy::New,
            allow_rollup: true,
            ..stream::Config::default()
        };
        let jobs = ensure(&context, jobs).await?;
        let chunks = ensure(&context, chunks).await?;
        let slips = bucket(&context, &format!("fbatch_{name}_slips"), KEEP).await?;
        let notices = bucket(&context, &format!("fbatch_{name}_machines"), NOTICE_LIFE).await?;
        let parcels = context.get_object_store(store).await?;
        let mut heard = client.subscribe(format!("fbatch.{name}.hints.*")).await?;
        let hints = tokio::spawn(async move {
            while let Some(hint) = heard.next().await {
                belfry.ring(hint.subject.rsplit('.').next().unwrap_or_default());
            }
        });
        let hints = hints.abort_handle();
        let consumers = Mutex::default();
        Ok(Self {
            client,
            context,
            jobs,
            slips,
            notices,
            parcels,
            chunks,
            consumers,
            hints,
        })
    }
}

/// A stream that exists is left as it is, so that its owner may give it replicas or limits.
async fn ensure(context: &jetstream::Context, config: stream::Config) -> Result<Stream, Failure> {
    match context.get_or_create_stream(config.clone()).await {
        Ok(stream) => Ok(stream),
        // Another process may have been making it.
        Err(_) => Ok(context.get_or_create_stream(config).await?),
    }
}

/// The client's own way to make a bucket needs a server newer than 2.9.
async fn bucket(
    context: &jetstream::Context,
    name: &str,
    max_age: Duration,
) -> Result<kv::Store, Failure> {
    let config = stream::Config {
        name: format!("KV_{name}"),
        subjects: vec![format!("$KV.{name}.>")],
        max_messages_per_subject: 1,
        max_age,
        discard: DiscardPolicy::New,
        allow_rollup: true,
        ..stream::Config::default()
    };
    ensure(context, config).await?;
    Ok(context.get_key_value(name).await?)
}

/// A refused certificate arrives as an I/O error.
fn is_about_tls(error: &async_nats::ConnectError) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::InvalidData)
}

/// Secrets are read for each link, so a changed file needs no restart.
fn options(cluster: &Cluster, root: &Path) -> Result<ConnectOptions> {
    let place = |path: &str| match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => root.join(path),
    };
    let read = |key: &str, path: &str| {
        std::fs::read_to_string(place(path)).map_err(|error| {
            Error::Usage(format!(
                "cannot read {path}, which `cluster.{key}` names: {error}"
            ))
        })
    };
    let secret =
        |what: &str, file: &Option<String>, variable: &Option<String>| match (file, variable) {
            (Some(path), _) => {
                read(&format!("{what}_file"), path).map(|text| Some(text.trim_end().to_owned()))
            }
            (_, Some(name)) => std::env::var(name).map(Some).map_err(|_| {
                Error::Usage(format!(
                    "the variable that `cluster.{what}_env` names is not set"
                ))
            }),
            _ => Ok(None),
        };
    let readable =
        |key: &str, path: &str| -> Result<PathBuf> { read(key, path).map(|_| place(path)) };
    // Servers that this one advertises have not passed the check that `url` has.
    let mut options = ConnectOptions::new()
        .name("fbatch")
        .ignore_discovered_servers()
        .no_echo()
        .max_reconnects(1);
    options = options
        .require_tls(cluster.requires_tls())
        .connection_timeout(PATIENCE / 2);
    if let Some(password) = secret("password", &cluster.password_file, &cluster.password_env)? {
        options = options.user_and_password(cluster.user.clone().unwrap_or_default(), password);
    }
    if let Some(token) = secret("token", &cluster.token_file, &cluster.token_env)? {
        options = options.token(token);
    }
    if let Some(path) = &cluster.credentials_file {
        let text = read("credentials_file", path)?;
        let neither = |_| Error::Usage(format!("{path} is neither a .creds file nor an NKey seed"));
        let is_seed = text.starts_with("SU");
        options = if is_seed {
            options.nkey(text.trim().to_owned())
        } else {
            options.credentials(&text).map_err(neither)?
        };
    }
    if let Some(path) = &cluster.ca_file {
        options = options.add_root_certificates(readable("ca_file", path)?);
    }
    if let (Some(certificate), Some(key)) = (&cluster.cert_file, &cluster.key_file) {
        options = options.add_client_certificate(
            readable("cert_file", certificate)?,
            readable("key_file", key)?,
        );
    }
    Ok(options)
}
