//! Stores the digests that pods settle, and has later Jobs use them.

use std::mem;

use super::Dispatcher;
use crate::journal::Entry;
use crate::model::{Adjustment, Digests, TestId};

impl Dispatcher<'_> {
    pub fn digests(&self) -> &Digests {
        self.pins.digests()
    }

    pub fn has_run(&self, image: &str) -> bool {
        self.pins.has_run(image)
    }

    pub fn see_image(&mut self, test: TestId, image_id: Option<&str>) {
        let part = self.ledger.plan().part_of(test);
        if !self.is_finishing()
            && let Some(digest) = self.pins.see(part, image_id)
        {
            self.pin(part.image.clone(), digest);
        }
    }

    pub(super) fn use_image(&mut self, test: TestId, image_id: Option<&str>) {
        self.see_image(test, image_id);
        self.pins.note_use(self.ledger.plan().part_of(test), image_id);
    }

    /// Stores the digests that only the record's attempts show.
    pub(super) fn recall_images(&mut self) {
        for (image, digest) in self.digests().0.clone() {
            if !self.is_finishing() && !self.ledger.digests().0.contains_key(&image) {
                self.pin(image, digest);
            }
        }
    }

    fn pin(&mut self, image: String, digest: String) {
        self.adjustments.push(Adjustment::Pin { image: image.clone(), digest: digest.clone() });
        self.unwritten.push(Entry::Pinned { image, digest });
    }

    /// Those that are new since the last call.
    pub fn take_adjustments(&mut self) -> Vec<Adjustment> {
        mem::take(&mut self.adjustments)
    }
}
