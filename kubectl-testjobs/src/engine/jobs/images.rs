//! Keeps a run to one digest of each image, and away from the nodes that cannot run it.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use super::active::{ActiveJob, Context, Phase};
use crate::engine::grade::Evidence;
use crate::engine::protocol::Effect;
use crate::journal::Stop;
use crate::model::{Adjustment, Cause, End, Reason, since};
use crate::observe::{Ending, PodView, wrong_node};

/// How long all of an image's pods may be unschedulable before the run stops. A pod can be
/// unschedulable for a moment, as while its volume is provisioned.
const NO_NODE_LIMIT: Duration = Duration::from_secs(30);

/// The nodes that cannot run an image.
#[derive(Debug)]
pub(super) struct WrongNodes {
    /// The error from the first of these nodes.
    cause: Cause,
    names: Vec<String>,
    /// Since when the scheduler has had no other node for any of the image's pods.
    none_left_since: Option<Timestamp>,
}

impl Engine<'_> {
    /// Pins the image to this pod's digest, if the pod's Job has not ended and the image is not
    /// pinned yet.
    pub(super) fn see_image(&mut self, pod: &PodView) {
        let is_wanted = |it: &&ActiveJob| matches!(it.phase, Phase::Creating | Phase::Live);
        if let Some(active) = self.active.get(&pod.job).filter(is_wanted) {
            self.dispatcher.see_image(active.subject, pod.image_id.as_deref());
        }
    }

    /// If the pod's node cannot run the image, keeps later Jobs off that node, and changes the ending so
    /// that the test is not blamed.
    pub(super) fn avoid_wrong_node(&mut self, job: &str, ending: &mut Ending, evidence: &Evidence) {
        let part = self.plan.part_of(self.active[job].subject);
        let pinned = self.dispatcher.digests().0.get(&part.image).map(String::as_str);
        let Some((pod, node)) = ending.pod.as_ref().and_then(|pod| Some((pod, pod.node.clone()?)))
        else {
            return;
        };
        let place = (part.image.clone(), node);
        // Elsewhere, a program that cannot be executed is the test's own fault.
        let may_be_foreign = pod.on_cri_o && !self.proven_nodes.contains(&place);
        let log = evidence.tail.as_deref().filter(|_| may_be_foreign);
        let Some(cause) = wrong_node(&ending.end, pinned, log) else {
            if may_be_foreign && ending.end == End::Exited(0) {
                self.proven_nodes.insert(place);
            }
            return;
        };
        ending.end = End::WrongImage(cause.clone());
        let (image, node) = place;
        if cause.reason == Reason::ImagePull && !self.asked_for_copy(job, &image) {
            return;
        }
        let first = WrongNodes { cause, names: Vec::new(), none_left_since: None };
        let nodes = &mut self.wrong_nodes.entry(image.clone()).or_insert(first).names;
        if !nodes.contains(&node) {
            nodes.push(node.clone());
            self.effects.push(Effect::Adjust(Adjustment::AvoidNode { image, node }));
        }
    }

    /// Makes later Jobs use a node's copy of an image that the registry has dropped, and returns whether
    /// this Job did. A Job with the pull policy `Always` fails even on a node that has a copy.
    fn asked_for_copy(&mut self, job: &str, image: &str) -> bool {
        let earlier = self.dropped_images.entry(image.to_owned()).or_insert_with(|| {
            self.effects.push(Effect::Adjust(Adjustment::UseCopy { image: image.to_owned() }));
            self.active.keys().cloned().collect()
        });
        !earlier.contains(job)
    }

    /// Stops the run if an image has run on no node, and no node is left to try.
    pub(super) fn give_up_on_nodes(&mut self) {
        for (image, nodes) in &mut self.wrong_nodes {
            let live = self.active.values().filter(|it| it.phase == Phase::Live);
            let mut own =
                live.filter(|it| self.plan.part_of(it.subject).image == *image).peekable();
            let none_is_left = !self.dispatcher.has_run(image)
                && own.peek().is_some()
                && own.all(|it| it.state.obstacle().is_some_and(|it| it.rules_out_every_node()));
            nodes.none_left_since = none_is_left.then(|| nodes.none_left_since.unwrap_or(self.now));
            if nodes.none_left_since.is_some_and(|at| since(at, self.now) >= NO_NODE_LIMIT) {
                self.dispatcher.stop(Stop::SharedFault(nodes.cause.clone()));
            }
        }
    }
}

impl ActiveJob {
    /// The ending for a pod whose digest is not the pinned one. That pod's result would not count,
    /// so the pod need not run to its end.
    pub(super) fn superseded(&self, cx: &Context<'_>) -> Option<Ending> {
        let image_id = self.state.pods().next_back()?.view.image_id.as_deref();
        let cause = cx.digests.objection(&cx.plan.part_of(self.subject).image, image_id)?;
        Some(self.state.ending(End::WrongImage(cause)))
    }
}
