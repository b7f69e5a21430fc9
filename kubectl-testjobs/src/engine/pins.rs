//! Pins each image tag to one digest, so that all tests of a run use the same image even if the tag
//! moves. The driver and the read-only commands, such as `status`, share this rule.

use std::collections::{BTreeMap, BTreeSet};

use crate::journal::Ledger;
use crate::model::{Digests, Part, Reason};

/// The digest that each image is pinned to, and the images that tests have really run in.
#[derive(Debug)]
pub struct Pins {
    /// The pinned digests, including those that are not stored yet.
    digests: Digests,
    /// For each image, the `imageID` of every pod whose tests have ended.
    used: BTreeMap<String, BTreeSet<String>>,
}

impl Pins {
    pub fn new(ledger: &Ledger) -> Self {
        let mut pins = Self { digests: ledger.digests().clone(), used: BTreeMap::new() };
        for execution in ledger.executions() {
            if let Some((outcome, image_id)) =
                execution.outcomes.first().zip(execution.pod.image_id.as_deref())
                && outcome.reason != Some(Reason::WrongPlatform)
            {
                pins.note_use(ledger.plan().part_of(outcome.test), Some(image_id));
            }
        }
        pins
    }

    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    /// Whether any test has run to its end in this image.
    pub fn has_run(&self, image: &str) -> bool {
        self.used.contains_key(image)
    }

    /// Takes in a pod's `imageID`, and returns the digest if this pod pins the image.
    ///
    /// The first pod to resolve a tag decides for the whole run. The exception is a run in which
    /// tests have already ended in a different image: no one digest would describe that run, and
    /// the summary warns about it.
    pub fn see(&mut self, part: &Part, image_id: Option<&str>) -> Option<String> {
        let mut used = self.used.get(&part.image).into_iter().flatten();
        let can_pin = used.all(|it| Some(it.as_str()) == image_id);
        self.digests.learn(part.pulled_image().filter(|_| can_pin), image_id)
    }

    /// Records the image of a pod whose tests have ended. Call [`Self::see`] first.
    pub fn note_use(&mut self, part: &Part, image_id: Option<&str>) {
        if let Some(image_id) = image_id
            && self.used.get(&part.image).is_none_or(|used| !used.contains(image_id))
        {
            self.used.entry(part.image.clone()).or_default().insert(image_id.to_owned());
        }
    }
}
