//! What the JavaScript frameworks share. Each Job brings `launch.cjs` along, which gives every test
//! file a process of its own and drives the framework through that framework's `adapter.cjs`.

mod log;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::json;

use super::marks::{self, ONLY_FAILURES};
use super::reader::{Parser, Selection};
use super::{Bundle, Framework, Listed, SEPARATE_ARGUMENT_BYTES, Together, join, refuse_flags};
use crate::model::FrameworkConfig;

const FOLDER: &str = "testjobs-js";

const LAUNCHER: [(&str, &str); 3] = [
    ("launch.cjs", include_str!("launch.cjs")),
    ("program.cjs", include_str!("program.cjs")),
    ("report.cjs", include_str!("report.cjs")),
];

/// What sets one framework apart.
pub struct Adapter {
    pub program: &'static [&'static str],
    /// The name and text of `adapter.cjs`, and of what it needs.
    pub scripts: &'static [(&'static str, &'static str)],
    /// Flags with which it would not run exactly one file to its end.
    pub refused: &'static [&'static str],
}

impl Adapter {
    pub(super) fn open<'a>(&'static self, config: &'a FrameworkConfig) -> Box<dyn Framework + 'a> {
        Box::new(JavaScript { adapter: self, config })
    }
}

struct JavaScript<'a> {
    adapter: &'static Adapter,
    config: &'a FrameworkConfig,
}

impl Framework for JavaScript<'_> {
    fn default_program(&self) -> &'static [&'static str] {
        self.adapter.program
    }

    fn counts_its_list(&self) -> bool {
        true
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, self.adapter.refused)
    }

    fn env(&self) -> &'static [(&'static str, &'static str)] {
        // Otherwise a missing snapshot is written, into a pod that is thrown away, and passes.
        &[("CI", "true")]
    }

    fn bundle(&self, _timeout: Duration) -> Option<Bundle> {
        let scripts = LAUNCHER.iter().chain(self.adapter.scripts);
        let files = scripts.map(|&(name, text)| (name, text.to_owned())).collect();
        Some(Bundle { name: FOLDER, files })
    }

    fn list(&self, program: &[String], _list_args: &[String]) -> Vec<String> {
        self.run(program, None, &[])
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log, "FILE", |name: String| vec![Listed::new(name)])
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let FrameworkConfig { name, list_args, named, .. } = self.config;
        let request =
            json!({"framework": name, "program": program, "listArgs": list_args, "named": named});
        // A distroless image has Node, but not on its `PATH`.
        let node = program.first().filter(|it| it.ends_with("/node")).map_or("node", |it| it);
        join(&[node, &format!("/{FOLDER}/launch.cjs"), &request.to_string()], selectors)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(log::Log::new(selection))
    }

    fn batch_bytes(&self) -> usize {
        SEPARATE_ARGUMENT_BYTES
    }

    fn scope<'a>(&self, _together: Together, selector: &'a str) -> &'a str {
        selector
    }

    fn means_only_failures(&self, exit_code: i32) -> bool {
        exit_code == ONLY_FAILURES
    }
}
