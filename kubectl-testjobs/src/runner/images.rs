//! Makes a run test the image that a tag refers to now, and not a node's stale copy.

use std::collections::BTreeSet;

use anyhow::bail;
use testjobs_common::naming::RunId;

use super::probe::{self, Finding};
use crate::console::Printable;
use crate::console::signals::Signals;
use crate::inspect::Recorded;
use crate::k8s::Cluster;
use crate::model::{Exit, Part, Plan, PullPolicy, Reason, Run, is_registry_tag};
use crate::store::Record;

/// The parts whose tag still has to be pulled. A pull policy that the user has set is respected.
fn unpulled(plan: &Plan) -> Vec<&Part> {
    let is_unpulled = |part: &&Part| {
        is_registry_tag(&part.image)
            && part.pull_policy().is_none()
            && !plan.settings.digests.0.contains_key(&part.image)
            && !plan.settings.pull_policies.contains_key(&part.image)
    };
    plan.parts.iter().filter(is_unpulled).collect()
}

/// Pulls each tag of `plan` from its registry, and pins the plan to the digest. This happens before
/// the run has any pod, so no pod can start on a node's stale copy.
pub async fn pin(
    cluster: &Cluster,
    run: &RunId,
    plan: &mut Plan,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let images: BTreeSet<String> = unpulled(plan).iter().map(|part| part.image.clone()).collect();
    let mut pulling = plan.without_tests();
    for image in images {
        cluster.console().note(format!("Pulling {image} to find its current digest"));
        pulling.settings.pull_policies.insert(image, PullPolicy::Always);
    }
    for (image, finding) in probe::images(cluster, run, &pulling, unpulled(plan), signals).await? {
        let settings = &mut plan.settings;
        let policy = match finding {
            Finding::Image(id) if settings.digests.learn(Some(&image), Some(&id)).is_some() => {
                continue;
            }
            // With no digest to ask for, each pod has to ask the registry.
            Finding::Image(_) | Finding::NoContainer(_) => PullPolicy::Always,
            Finding::NotPulled(why) => {
                cluster.console().warn(format!(
                    "cannot pull {image}, so the run uses the node's copy if there is one, which \
                     may be older: {}",
                    Printable(&why)
                ));
                PullPolicy::IfNotPresent
            }
        };
        settings.pull_policies.insert(image, policy);
    }
    Ok(())
}

/// Fails if the stored run has tested other images than `wanted` would test now. Both plans must
/// have the same parts.
pub async fn require_unmoved(
    record: &Record,
    wanted: &Plan,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let read = async { Recorded::open(record.clone()).await?.refresh().await };
    let tested = tested(wanted, &signals.abort(Box::pin(read)).await?);
    let pinned = &wanted.settings.digests.0;
    let is_unknown = |part: &&Part| {
        !pinned.contains_key(&part.image) && tested.iter().any(|(image, _)| *image == part.image)
    };
    let unknown = wanted.parts.iter().filter(is_unknown).collect();
    let found = probe::images(record.cluster(), &record.id, wanted, unknown, signals).await?;
    for (image, then) in tested {
        let now = match found.get(image) {
            None => &pinned[image],
            Some(Finding::Image(id)) => digest_in(id),
            Some(Finding::NotPulled(why) | Finding::NoContainer(why)) => {
                bail!("cannot tell whether {image} is still what run {} tested: {why}", record.id)
            }
        };
        if now != then {
            return Err(Exit::BadInput.because(format!(
                "run {} tested {image} as {then}, and that name now means {now}: give --if-exists \
                 replace, or another --run-id",
                record.id
            )));
        }
    }
    Ok(())
}

/// Each tag with the digest that the run has pinned for it, or else with the digests that the run's
/// pods have used so far.
fn tested<'a>(plan: &'a Plan, run: &Run) -> BTreeSet<(&'a str, String)> {
    let mut tested = BTreeSet::new();
    for (id, result) in plan.ids().zip(run.tests.iter()) {
        let image = plan.part_of(id).image.as_str();
        if let Some(digest) = run.image_digests.0.get(image) {
            tested.insert((image, digest.clone()));
        } else {
            let counted =
                result.attempts.iter().filter(|it| it.reason != Some(Reason::ImageChanged));
            let ids = counted.filter_map(|attempt| attempt.image_id.as_deref());
            tested.extend(ids.map(|id| (image, digest_in(id).to_owned())));
        }
    }
    tested.retain(|(image, _)| !image.contains('@'));
    tested
}

/// The digest in an `imageID`, or the whole id for an image that no registry served.
fn digest_in(image_id: &str) -> &str {
    image_id.rsplit_once('@').map_or(image_id, |(_, digest)| digest)
}
