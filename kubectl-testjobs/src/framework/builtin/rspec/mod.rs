//! `RSpec`, observed by `marks.rb`, which every Job mounts. A test is an example.

use std::time::Duration;

use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, PathKind, PathSyntax,
    SEPARATE_ARGUMENT_BYTES, Together, join, marks, refuse_flags,
};

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::Files,
    "-b -w --backtrace --warnings --color --force-color --fail-fast",
);

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "rspec", open: |_| Box::new(Rspec) };

/// `marks.rb` takes the words after the last of these for the ids of its examples.
const OURS: [&str; 3] = ["--require=/testjobs-rspec/marks.rb", "--no-fail-fast", "--order=defined"];

struct Rspec;

impl Framework for Rspec {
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

    fn bundle(&self, _timeout: Duration) -> Option<Bundle> {
        let files = vec![
            ("start.rb", include_str!("start.rb").into()),
            ("marks.rb", include_str!("marks.rb").into()),
        ];
        Some(Bundle { name: "testjobs-rspec", files })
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
