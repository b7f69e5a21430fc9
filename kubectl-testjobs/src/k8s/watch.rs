//! Watches for changes. Watches only make a run faster, since the periodic list finds whatever they
//! miss.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::{Cluster, Resource};

/// Each watch is restarted after this long, in case its connection has died silently.
const LIFETIME: Duration = Duration::from_mins(1);

/// Calls `seen` with each changed object, and with whether the object was deleted. Never returns.
pub async fn watch<T>(cluster: &Cluster, resource: Resource, selector: &str, seen: impl Fn(T, bool))
where
    T: Clone + DeserializeOwned,
{
    // Version 0 starts from the current state of the server's cache, so the server never refuses
    // the version as too old. That state may be stale or seen before, which the engine tolerates.
    let request = || {
        cluster
            .requests(resource)
            .watch(&WatchParams::default().labels(selector).disable_bookmarks(), "0")
    };
    loop {
        let events = async {
            let mut events = pin!(cluster.client().request_events::<T>(request()?).await?);
            while let Some(event) = events.next().await {
                match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => seen(object, false),
                    WatchEvent::Deleted(object) => seen(object, true),
                    WatchEvent::Bookmark(_) => {}
                    WatchEvent::Error(status) => anyhow::bail!("{}", status.message),
                }
            }
            anyhow::Ok(())
        };
        // Cancelling either future is harmless, because the next watch starts from the full state.
        tokio::select! {
            () = cluster.replaced() => {}
            ended = timeout(LIFETIME, events) => if let Ok(result) = ended {
                tracing::debug!(?resource, ?result, "watch ended");
                sleep(Duration::from_secs(1)).await;
            },
        }
    }
}
