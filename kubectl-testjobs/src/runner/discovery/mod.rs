//! Finds a run's tests, by running the listing commands in Jobs or on the run's workers.

mod failure;
mod in_jobs;
mod on_workers;
mod packed;

use std::sync::Arc;

pub use self::in_jobs::listing_id;
pub use self::on_workers::{ReservedRun, StillBusy};
use super::kept_workers::BorrowedWorkers;
use super::{Session, plan};
use crate::console::signals::Signals;
use crate::input::Request;
use crate::model::{Exit, Plan};

/// The most that the listings of one run may print.
const MAX_LOG_MIB: u64 = 256;

/// Which pods may list the tests. Workers save a pod's start, but only some frameworks' workers
/// can list, and Jobs take over whenever workers do not.
#[derive(Clone, Copy)]
pub enum Lister<'a> {
    Jobs,
    /// The workers that the run starts for its tests.
    NewWorkers,
    /// The workers that `--watch` keeps between rounds.
    KeptWorkers(&'a BorrowedWorkers),
}

pub struct Discovered {
    /// The plan has at least one test.
    pub plan: Arc<Plan>,
    /// The record that was begun for the workers, if workers listed the tests.
    pub reserved: Option<ReservedRun>,
}

/// Lists the tests of `request`. A request that names its tests needs no cluster.
pub async fn discover(
    session: &Session,
    request: &Request,
    lister: Lister<'_>,
    signals: &mut Signals,
) -> anyhow::Result<Discovered> {
    let Some(listing) = request.discovery() else {
        return Ok(Discovered { plan: plan::without_listing(request, signals)?, reserved: None });
    };
    let cluster = session.cluster()?;
    let list = async {
        if let Some(discovered) = on_workers::list(&cluster, request, lister, signals).await? {
            return Ok(discovered);
        }
        let plan = in_jobs::list(&cluster, request, &listing, signals).await?;
        Ok(Discovered { plan: plan::require_tests(plan)?, reserved: None })
    };
    Box::pin(list).await.map_err(|error| match Exit::for_error(&error) {
        exit @ (Exit::Interrupted | Exit::Terminated) => {
            exit.because(format!("{error} while listing the tests; no test was run"))
        }
        _ => error,
    })
}
