//! Settles the digest of each image.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Dispatcher;
use crate::journal::Entry;
use crate::model::{Adjustment, Digests, TestId};

#[derive(Debug)]
pub struct Pins {
    /// With those on their way to the record.
    digests: Digests,
    adjustments: Vec<Adjustment>,
    /// By image: the `imageID` of each pod whose tests have ended.
    used: BTreeMap<String, BTreeSet<String>>,
}

impl Pins {
    pub fn new(digests: &Digests) -> Self {
        let adjustments = digests.adjustments().collect();
        Self { digests: digests.clone(), adjustments, used: BTreeMap::new() }
    }

    fn note_use(&mut self, image: &str, image_id: &str) {
        if self.used.get(image).is_none_or(|used| !used.contains(image_id)) {
            self.used.entry(image.to_owned()).or_default().insert(image_id.to_owned());
        }
    }
}

impl Dispatcher<'_> {
    pub fn digests(&self) -> &Digests {
        &self.pins.digests
    }

    pub fn has_run(&self, image: &str) -> bool {
        self.pins.used.contains_key(image)
    }

    /// The first pod to resolve a tag decides for the run, unless tests have already counted on
    /// something else: no digest would then be true of the run, and the summary warns of that.
    pub fn see_image(&mut self, test: TestId, image_id: Option<&str>) {
        let part = self.ledger.plan().part_of(test);
        let mut used = self.pins.used.get(&part.image).into_iter().flatten();
        if !self.is_finishing()
            && used.all(|it| Some(it.as_str()) == image_id)
            && let Some(digest) = self.pins.digests.learn(part.pulled_image(), image_id)
        {
            let image = part.image.clone();
            self.pins
                .adjustments
                .push(Adjustment::Pin { image: image.clone(), digest: digest.clone() });
            self.unwritten.push(Entry::Pinned { image, digest });
        }
    }

    pub(super) fn use_image(&mut self, test: TestId, image_id: Option<&str>) {
        self.see_image(test, image_id);
        if let Some(image_id) = image_id {
            self.pins.note_use(&self.ledger.plan().part_of(test).image, image_id);
        }
    }

    /// A record of version 1 has attempts and no digest.
    pub(super) fn recall_images(&mut self) {
        let mut firsts = BTreeMap::new();
        for execution in self.ledger.executions() {
            if let Some((outcome, image_id)) =
                execution.outcomes.first().zip(execution.pod.image_id.as_ref())
            {
                let image = &self.ledger.plan().part_of(outcome.test).image;
                self.pins.note_use(image, image_id);
                firsts.entry(image).or_insert_with(|| (outcome.test, image_id.clone()));
            }
        }
        for (test, image_id) in firsts.into_values().collect::<Vec<_>>() {
            self.see_image(test, Some(&image_id));
        }
    }

    /// Those that are new since the last call.
    pub fn take_adjustments(&mut self) -> Vec<Adjustment> {
        mem::take(&mut self.pins.adjustments)
    }
}
