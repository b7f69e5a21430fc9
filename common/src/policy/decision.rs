//! The policy's decision about a Job, and the draft in which the rules build that decision.

use std::fmt;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Mode;
use super::job::Metadata;

/// The patch that makes a Job meet the policy, and the warnings for the Job's author.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<Warning>,
}

/// One line for the Job's author. A warning does not name the Job, so that a client can show it
/// once for many Jobs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Warning(String);

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why a Job cannot be made to meet the policy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error(
        "spec.completions: an Indexed Job with {0} completions cannot be a test Job, which runs \
         one pod and would report that shard's result for all shards; create a Job for each shard, \
         or label this Job testjobs.dev/test-job=false"
    )]
    Sharded(i64),
    #[error("not a valid Job: {0}")]
    Malformed(String),
}

impl Denial {
    pub(super) fn malformed(error: impl fmt::Display) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// A path from the Job's root.
pub(super) type Path<'a> = &'a [&'a str];

/// A decision that is being built. Only this type treats `warn` mode differently from `enforce`
/// mode.
pub(super) struct Draft {
    mode: Mode,
    decision: Decision,
}

impl Draft {
    pub fn new(mode: Mode) -> Self {
        Self { mode, decision: Decision::default() }
    }

    pub fn finish(self) -> Decision {
        self.decision
    }

    /// Sets a field that the author left unset or at the server's default.
    pub fn fill(&mut self, path: Path, value: impl Into<Value>) {
        let value = value.into();
        match self.mode {
            Mode::Enforce => self.add(path, value),
            Mode::Warn => self.warn(path, format_args!("would be set to {value}")),
        }
    }

    /// Overrides the author's choice, with a warning.
    pub fn replace(&mut self, path: Path, given: impl Into<Value>, value: impl Into<Value>) {
        let (given, value) = (given.into(), value.into());
        let verb = if self.mode == Mode::Enforce { "was" } else { "would be" };
        if given.is_null() {
            self.warn(path, format_args!("{verb} put back as {value}"));
        } else {
            self.warn(path, format_args!("{verb} changed from {given} to {value}"));
        }
        self.add(path, value);
    }

    /// Creates the map of labels at `path` if it is missing, since a JSON patch cannot add to a
    /// missing parent.
    pub fn prepare_labels(&mut self, path: Path, metadata: Option<&Metadata>) {
        if metadata.is_none() {
            self.add(&path[..path.len() - 1], Map::new().into());
        }
        if metadata.is_none_or(|metadata| metadata.labels.is_none()) {
            self.add(path, Map::new().into());
        }
    }

    pub fn deny(&mut self, denial: Denial) -> Result<(), Denial> {
        match self.mode {
            Mode::Enforce => return Err(denial),
            Mode::Warn => self.note(format_args!("this Job would be denied: {denial}")),
        }
        Ok(())
    }

    pub fn warn(&mut self, path: Path, text: fmt::Arguments) {
        match path {
            [parents @ .., "labels", key] => {
                self.note(format_args!("{}.labels[{key}] {text}", parents.join(".")));
            }
            _ => self.note(format_args!("{} {text}", path.join("."))),
        }
    }

    fn note(&mut self, text: fmt::Arguments) {
        self.decision.warnings.push(Warning(format!("testjobs: {text}")));
    }

    /// A JSON patch's `add` operation also replaces an existing member.
    fn add(&mut self, path: Path, value: Value) {
        if self.mode == Mode::Enforce {
            let path = PointerBuf::from_tokens(path.iter().copied());
            self.decision.patch.push(PatchOperation::Add(AddOperation { path, value }));
        }
    }
}
