//! Settles the digest of each image, by one rule for a driver and for a viewer.

use std::collections::{BTreeMap, BTreeSet};

use crate::journal::Ledger;
use crate::model::{Digests, Part};

#[derive(Debug)]
pub struct Pins {
    /// With those that the record does not have.
    digests: Digests,
    /// By image: the `imageID` of each pod whose tests have ended.
    used: BTreeMap<String, BTreeSet<String>>,
}

impl Pins {
    pub fn new(ledger: &Ledger) -> Self {
        let mut pins = Self { digests: ledger.digests().clone(), used: BTreeMap::new() };
        let mut firsts = BTreeMap::new();
        for execution in ledger.executions() {
            if let Some((outcome, image_id)) =
                execution.outcomes.first().zip(execution.pod.image_id.as_deref())
            {
                let part = ledger.plan().part_of(outcome.test);
                pins.note_use(part, Some(image_id));
                firsts.entry(&part.image).or_insert((part, image_id));
            }
        }
        // A record of version 1 has attempts and no digest.
        for (part, image_id) in firsts.into_values() {
            pins.see(part, Some(image_id));
        }
        pins
    }

    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    pub fn has_run(&self, image: &str) -> bool {
        self.used.contains_key(image)
    }

    /// The first pod to resolve a tag decides for the run, unless tests have already counted on
    /// something else: no digest would then be true of the run, and the summary warns of that.
    /// Returns the digest if this pod has decided.
    pub fn see(&mut self, part: &Part, image_id: Option<&str>) -> Option<String> {
        let mut used = self.used.get(&part.image).into_iter().flatten();
        let is_free = used.all(|it| Some(it.as_str()) == image_id);
        self.digests.learn(part.pulled_image().filter(|_| is_free), image_id)
    }

    /// For a pod whose tests have ended, after [`Self::see`].
    pub fn note_use(&mut self, part: &Part, image_id: Option<&str>) {
        if let Some(image_id) = image_id
            && self.used.get(&part.image).is_none_or(|used| !used.contains(image_id))
        {
            self.used.entry(part.image.clone()).or_default().insert(image_id.to_owned());
        }
    }
}
