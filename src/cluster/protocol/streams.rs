//! The streams and buckets that fbatch keeps on the server.

use std::time::Duration;

use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, kv};
use serde_json::Value;

use super::connection::NatsResult;
use crate::base::error::LogErr;

/// How long the server keeps a job or a result that nobody collects.
pub const JOB_TTL: Duration = Duration::from_secs(30 * 86_400);

/// The size of the archives' stream, if an account demands one and has room for it.
const MAX_ARCHIVE_STREAM_BYTES: i64 = 1 << 30;
/// The other streams hold only short messages, and each gets this fraction of that size.
const SMALL_STREAM_DIVISOR: i64 = 32;

/// Creates streams. One that exists is left as it is, so its owner may give it replicas or limits.
pub struct Streams<'a> {
    jetstream: &'a jetstream::Context,
    /// `None` unless the account demands a size for each stream.
    archive_bytes: Option<i64>,
}

impl<'a> Streams<'a> {
    pub async fn new(jetstream: &'a jetstream::Context) -> Self {
        // The library's own call for this needs a server newer than 2.9. It may fail, since a user
        // may be allowed to use streams and not to ask about the account.
        let account: Value = jetstream
            .request("INFO", &())
            .await
            .log_debug()
            .unwrap_or_default();
        Self {
            jetstream,
            archive_bytes: required_archive_bytes(&account),
        }
    }

    pub async fn ensure_job_queue(&self, cluster: &str) -> NatsResult<Stream> {
        self.ensure(stream::Config {
            name: format!("fbatch_{cluster}_jobs"),
            subjects: vec![format!("fbatch.{cluster}.jobs.>")],
            retention: RetentionPolicy::WorkQueue,
            max_age: JOB_TTL,
            max_bytes: self.small_stream_bytes(),
            ..stream::Config::default()
        })
        .await
    }

    pub async fn ensure_object_store(&self, bucket: &str) -> NatsResult<Stream> {
        self.ensure(stream::Config {
            name: format!("OBJ_{bucket}"),
            subjects: vec![format!("$O.{bucket}.C.>"), format!("$O.{bucket}.M.>")],
            max_age: JOB_TTL,
            max_bytes: self.archive_bytes.unwrap_or_default(),
            discard: DiscardPolicy::New,
            allow_rollup: true,
            ..stream::Config::default()
        })
        .await
    }

    /// Creates a key-value bucket. The library's own call for that needs a server newer than 2.9.
    pub async fn ensure_bucket(&self, bucket: &str, max_age: Duration) -> NatsResult<kv::Store> {
        self.ensure(stream::Config {
            name: format!("KV_{bucket}"),
            subjects: vec![format!("$KV.{bucket}.>")],
            max_messages_per_subject: 1,
            max_age,
            max_bytes: self.small_stream_bytes(),
            discard: DiscardPolicy::New,
            allow_rollup: true,
            ..stream::Config::default()
        })
        .await?;
        Ok(self.jetstream.get_key_value(bucket).await?)
    }

    /// Zero means no limit.
    fn small_stream_bytes(&self) -> i64 {
        self.archive_bytes.unwrap_or_default() / SMALL_STREAM_DIVISOR
    }

    async fn ensure(&self, config: stream::Config) -> NatsResult<Stream> {
        match self.jetstream.get_or_create_stream(config.clone()).await {
            Ok(stream) => Ok(stream),
            // Another process may have been creating it.
            Err(_) => Ok(self.jetstream.get_or_create_stream(config).await?),
        }
    }
}

/// Chooses a size that fits an account's limits, if those demand one. A negative limit is none.
fn required_archive_bytes(account: &Value) -> Option<i64> {
    // An account may have limits for each number of replicas, and these streams have one.
    let limits = account
        .pointer("/tiers/R1/limits")
        .unwrap_or(&account["limits"]);

    let half_of_storage = limits["max_storage"].as_i64().map(|bytes| bytes / 2);
    let bytes = [half_of_storage, limits["storage_max_stream_bytes"].as_i64()]
        .into_iter()
        .flatten()
        .filter(|bytes| *bytes > 0)
        .fold(MAX_ARCHIVE_STREAM_BYTES, i64::min);

    (limits["max_bytes_required"] == true).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_required_size_is_read_from_the_account_or_from_its_tier() {
        let limits = json!({"max_storage": 64, "max_bytes_required": true});
        let none = json!({"max_storage": 0, "max_bytes_required": false});
        let tiered = json!({"limits": none, "tiers": {"R1": {"limits": limits}}});

        assert_eq!(required_archive_bytes(&json!({"limits": limits})), Some(32));
        assert_eq!(required_archive_bytes(&tiered), Some(32));
        assert_eq!(required_archive_bytes(&json!({"limits": none})), None);
    }
}
