//! `RSpec`, observed by `marks.rb`, which every Job mounts. A test is an example.

use std::time::Duration;

use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, Merge, PathKind, PathSyntax,
    SEPARATE_ARGUMENT_BYTES, Together, join, marks, refuse_flags,
};
use crate::model::FrameworkConfig;

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::Files,
    "-b -w --backtrace --warnings --color --force-color --fail-fast",
);

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "rspec", open: |config| Box::new(Rspec(config)) };

/// `marks.rb` takes the words after the last of these for the ids of its examples.
const OURS: [&str; 3] = ["--require=/testjobs-rspec/marks.rb", "--no-fail-fast", "--order=defined"];

struct Rspec<'a>(&'a FrameworkConfig);

impl Framework for Rspec<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: &["ruby", "/testjobs-rspec/start.rb"],
            paths: Ok(PATHS),
            counts_its_list: true,
            batch_bytes: SEPARATE_ARGUMENT_BYTES,
            family,
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["--dry-run", "--bisect", "--only-failures", "--next-failure"])
    }

    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        let files = [
            ("start.rb", include_str!("start.rb")),
            ("marks.rb", include_str!("marks.rb")),
            ("coverage.rb", include_str!("coverage.rb")),
        ];
        Some(Bundle::of("testjobs-rspec", &files))
    }

    fn merge(&self, program: &[String], _groups: &[&str], _is_complete: bool) -> Option<Merge> {
        let ours = ["--require=/testjobs-coverage/merge.rb", "--dry-run"];
        let command = join(&self.run(program, None, &ours), &self.0.list_args);
        let files = [("merge.rb", include_str!("merge.rb")), ("send.rb", include_str!("send.rb"))];
        Some(Merge::new(command, &files))
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        join(&self.run(program, None, &["--dry-run"]), list_args)
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        join(&join(program, &OURS), selectors)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(marks::Log::until_closed(selection))
    }
}

fn family(selector: &str) -> &str {
    selector.rsplit_once('[').map_or(selector, |(file, _)| file)
}

/// A class is a top-level example group.
fn scope(together: Together, selector: &str) -> &str {
    let file = family(selector);
    match (together, selector[file.len()..].find(':')) {
        (Together::Class, Some(group)) => &selector[..file.len() + group],
        _ => file,
    }
}
