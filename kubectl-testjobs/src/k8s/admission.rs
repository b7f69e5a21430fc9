//! Tells a write that an admission webhook is delaying from a write on a dead connection.

use std::time::Duration;

use http::{Method, Request};
use kube::Client;
use kube::client::Body;
use tokio::time::timeout;

/// The API server gives a write 34 seconds, of which one webhook may take 30.
pub const LONGEST_WRITE: Duration = Duration::from_secs(40);

const PROBE_LIMIT: Duration = Duration::from_secs(2);

/// A copy of a write request as a dry run, which passes through the same webhooks. Returns `None`
/// for a read.
pub fn dry_run_of(request: &Request<Vec<u8>>) -> Option<Request<Vec<u8>>> {
    if request.method() == Method::GET {
        return None;
    }
    let mut copy = request.clone();
    let separator = if request.uri().query().is_some() { '&' } else { '?' };
    // A DELETE takes its options only from its body, so its copy is a real delete. Repeating a
    // delete does no harm.
    *copy.uri_mut() = format!("{}{separator}dryRun=All", request.uri()).parse().ok()?;
    Some(copy)
}

/// Whether the server answers a read but not `dry_run`. `client` must have new connections.
pub async fn is_delayed(client: Client, dry_run: Request<Vec<u8>>) -> bool {
    let write = timeout(PROBE_LIMIT, client.send(dry_run.map(Body::from)));
    let read = async {
        let read = timeout(PROBE_LIMIT, client.apiserver_version()).await;
        matches!(read, Ok(Ok(_) | Err(kube::Error::Api(_))))
    };
    let (write, read) = tokio::join!(write, read);
    write.is_err() && read
}
