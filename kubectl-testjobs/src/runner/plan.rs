//! Turns a request and the output of its listings into a plan, and gives each error its exit code.

use std::sync::Arc;

use crate::console::signals::Signals;
use crate::framework::Unreadable;
use crate::input::{EmptyPart, Request};
use crate::model::{Digests, Exit, Plan};

/// The plan of a request that names its tests.
pub fn without_listing(request: &Request, signals: &mut Signals) -> anyhow::Result<Arc<Plan>> {
    require_tests(from_listings(request, &[], &Digests::default(), signals)?)
}

/// The plan for the tests that `logs` list, which may be none. `digests` are those of the images
/// that listed the tests.
pub fn from_listings(
    request: &Request,
    logs: &[String],
    digests: &Digests,
    signals: &mut Signals,
) -> anyhow::Result<Arc<Plan>> {
    let mut plan = signals.interruptible(|| request.plan(logs))?.map_err(|error| {
        if error.is::<Unreadable>() {
            error
        } else if error.is::<EmptyPart>() {
            Exit::NoTests.because(error)
        } else {
            Exit::BadInput.because(error)
        }
    })?;
    // A digest that an image probe has pinned takes precedence over the listing's.
    let pinned = &mut Arc::make_mut(&mut plan).settings.digests.0;
    *pinned = digests.0.clone().into_iter().chain(std::mem::take(pinned)).collect();
    Ok(plan)
}

pub fn require_tests(plan: Arc<Plan>) -> anyhow::Result<Arc<Plan>> {
    if plan.tests.is_empty() {
        return Err(Exit::NoTests.because(
            "no tests to run: none was found, or the options that select tests left none. Check \
             --workdir, the paths, --list-arg, --filter and --skip",
        ));
    }
    Ok(plan)
}
