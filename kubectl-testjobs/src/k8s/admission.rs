//! Tells a write that an admission webhook holds up from one on a dead connection.

use std::time::Duration;

use http::{Method, Request};
use kube::Client;
use kube::client::Body;
use tokio::time::timeout;

/// The server gives a write 34s, of which one webhook may take 30.
pub const LONGEST_WRITE: Duration = Duration::from_secs(40);

const PROBE_LIMIT: Duration = Duration::from_secs(2);

/// The same write as a dry run, which meets the same webhooks. A read has none.
pub fn rehearsal(request: &Request<Vec<u8>>) -> Option<Request<Vec<u8>>> {
    if request.method() == Method::GET {
        return None;
    }
    let mut twin = request.clone();
    let joint = if request.uri().query().is_some() { '&' } else { '?' };
    // A delete takes its options from its body alone, so it is just repeated, which does no harm.
    *twin.uri_mut() = format!("{}{joint}dryRun=All", request.uri()).parse().ok()?;
    Some(twin)
}

/// Whether, on the new connections of `client`, the server answers a read and not `rehearsal`.
pub async fn holds_up(client: Client, rehearsal: Request<Vec<u8>>) -> bool {
    let write = timeout(PROBE_LIMIT, client.send(rehearsal.map(Body::from)));
    let read = async {
        let read = timeout(PROBE_LIMIT, client.apiserver_version()).await;
        matches!(read, Ok(Ok(_) | Err(kube::Error::Api(_))))
    };
    let (write, read) = tokio::join!(write, read);
    write.is_err() && read
}
