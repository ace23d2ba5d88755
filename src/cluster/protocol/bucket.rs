//! JSON values in a NATS key-value bucket.

use async_nats::jetstream::kv::{Store, UpdateErrorKind};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::NatsResult;
use crate::base::error::LogErr;

/// The revision of a key that has no value.
pub const ABSENT: u64 = 0;

/// A value, with a number that changes whenever it is written.
pub struct Versioned<T> {
    pub value: T,
    pub revision: u64,
}

/// Reads a value. One that this version of fbatch cannot parse counts as absent.
pub async fn get<T: DeserializeOwned>(
    bucket: &Store,
    key: &str,
) -> NatsResult<Option<Versioned<T>>> {
    let Some(entry) = bucket.entry(key).await? else {
        return Ok(None);
    };

    let value = serde_json::from_slice(&entry.value).log_debug();
    Ok(value.map(|value| Versioned {
        value,
        revision: entry.revision,
    }))
}

pub async fn put(bucket: &Store, key: &str, value: &impl Serialize) -> NatsResult<()> {
    bucket.put(key, serde_json::to_vec(value)?.into()).await?;
    Ok(())
}

/// Writes a value if the key is still at `revision`. Returns `false` if another writer came first.
pub async fn compare_and_set(
    bucket: &Store,
    key: &str,
    value: &impl Serialize,
    revision: u64,
) -> NatsResult<bool> {
    let json = serde_json::to_vec(value)?;
    match bucket.update(key, json.into(), revision).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Removes a key without leaving a marker.
pub async fn purge(bucket: &Store, key: &str) -> NatsResult<()> {
    let subject = format!("{}{key}", bucket.prefix);
    bucket.stream.purge().filter(subject).await?;
    Ok(())
}

/// Every key, in order.
pub async fn keys(bucket: &Store) -> NatsResult<Vec<String>> {
    let pattern = format!("{}>", bucket.prefix);
    let mut subjects = bucket.stream.info_with_subjects(pattern).await?;

    let mut keys = Vec::new();
    while let Some((subject, _)) = subjects.try_next().await? {
        if let Some(key) = subject.strip_prefix(&bucket.prefix) {
            keys.push(key.to_owned());
        }
    }

    keys.sort();
    Ok(keys)
}

/// Every value, in the order of the keys.
pub async fn values<T: DeserializeOwned>(bucket: &Store) -> NatsResult<Vec<T>> {
    let mut values = Vec::new();
    for key in keys(bucket).await? {
        if let Some(entry) = get(bucket, &key).await? {
            values.push(entry.value);
        }
    }
    Ok(values)
}
