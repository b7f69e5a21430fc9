//! The rules that make a test Job run a single pod and remove itself afterwards.
//!
//! The rules read a [`Job`], which has only the few fields that they need, and return a JSON patch.
//! All other fields, including unknown fields, are therefore left unchanged.

mod create;
mod decision;
mod file;
mod job;
mod update;

use serde::Deserialize;
use serde_json::Value;

use self::decision::Draft;
pub use self::decision::{Decision, Denial, Warning};
pub use self::file::{Mode, Policy};
pub use self::job::Job;

impl Policy {
    /// Makes a Job's manifest meet the policy. A second call changes nothing.
    pub fn enforce(&self, manifest: &mut Value) -> Result<Vec<Warning>, Denial> {
        let job = Job::deserialize(&*manifest).map_err(Denial::malformed)?;
        let decision = self.on_create(&job)?;
        json_patch::patch(manifest, &decision.patch).map_err(Denial::malformed)?;
        Ok(decision.warnings)
    }

    /// Decides how to admit a new test Job.
    pub fn on_create(&self, job: &Job) -> Result<Decision, Denial> {
        let mut draft = Draft::new(self.mode);
        create::apply(self, job, &mut draft)?;
        Ok(draft.finish())
    }

    /// Decides how to admit an update of a Job. An update is corrected, and never denied.
    pub fn on_update(&self, old: &Job, new: &Job) -> Decision {
        let mut draft = Draft::new(self.mode);
        update::apply(self, old, new, &mut draft);
        draft.finish()
    }
}
