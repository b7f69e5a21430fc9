//! Stores the digest that each image is pinned to, and makes later Jobs use that digest.

use std::mem;

use super::Dispatcher;
use crate::journal::Entry;
use crate::model::{Adjustment, Digests, TestId};

impl Dispatcher<'_> {
    pub fn digests(&self) -> &Digests {
        self.pins.digests()
    }

    /// Whether any test has run to its end in this image.
    pub fn has_run(&self, image: &str) -> bool {
        self.pins.has_run(image)
    }

    /// Pins the test's image to the digest in a pod's `imageID`, unless the image is pinned
    /// already.
    pub fn see_image(&mut self, test: TestId, image_id: Option<&str>) {
        let part = self.ledger.plan().part_of(test);
        if !self.is_finishing()
            && let Some(digest) = self.pins.see(part, image_id)
        {
            self.pin(part.image.clone(), digest);
        }
    }

    /// Does the same as [`Self::see_image`], and records that a test has ended in the image.
    pub(super) fn use_image(&mut self, test: TestId, image_id: Option<&str>) {
        self.see_image(test, image_id);
        self.pins.note_use(self.ledger.plan().part_of(test), image_id);
    }

    fn pin(&mut self, image: String, digest: String) {
        self.adjustments.push(Adjustment::Pin { image: image.clone(), digest: digest.clone() });
        self.unwritten.push(Entry::Pinned { image, digest });
    }

    /// Returns the changes to later Jobs that are new since the last call.
    pub fn take_adjustments(&mut self) -> Vec<Adjustment> {
        mem::take(&mut self.adjustments)
    }
}
