//! Watches, which only make a run faster: whatever they miss, the periodic list finds.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::{Cluster, Resource};

/// A watch that died silently is replaced after this long at the latest.
const LIFETIME: Duration = Duration::from_mins(1);

/// Calls `seen` with each changed object, and whether it was deleted. Never ends.
pub async fn watch<T>(cluster: &Cluster, resource: Resource, selector: &str, seen: impl Fn(T, bool))
where
    T: Clone + DeserializeOwned,
{
    // Version 0 starts from the current state of the server's cache, so it is never too old. That
    // state may be stale or seen before, which the engine allows for.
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
        // Dropping either is harmless: the next watch starts from the whole state.
        tokio::select! {
            () = cluster.replaced() => {}
            ended = timeout(LIFETIME, events) => if let Ok(result) = ended {
                tracing::debug!(?resource, ?result, "watch ended");
                sleep(Duration::from_secs(1)).await;
            },
        }
    }
}
