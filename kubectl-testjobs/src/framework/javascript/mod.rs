//! The code that the JavaScript frameworks share. Each Job mounts `launch.cjs`, which starts the
//! framework through the framework's `adapter.cjs`, and has that one process run many tests.

use std::time::Duration;

use serde_json::json;

use super::marks::{self, ONLY_FAILURES};
use super::reader::{Parser, Selection};
use super::{
    Bundle, Capabilities, Framework, Listed, Merge, PathSyntax, Resident, SEPARATE_ARGUMENT_BYTES,
    join, refuse_flags,
};
use crate::model::FrameworkConfig;

const FOLDER: &str = "testjobs-js";

const LAUNCHER: [(&str, &str); 9] = [
    ("coverage.cjs", include_str!("coverage.cjs")),
    ("files.cjs", include_str!("files.cjs")),
    ("launch.cjs", include_str!("launch.cjs")),
    ("marks.cjs", include_str!("marks.cjs")),
    ("preload.cjs", include_str!("preload.cjs")),
    ("start.cjs", include_str!("start.cjs")),
    ("program.cjs", include_str!("program.cjs")),
    ("report.cjs", include_str!("report.cjs")),
    ("wrappers.cjs", include_str!("wrappers.cjs")),
];

/// The settings and scripts of one JavaScript framework.
pub struct Adapter {
    pub program: &'static [&'static str],
    pub paths: PathSyntax,
    /// The file name and the text of `adapter.cjs`, and of each script that the adapter loads.
    pub scripts: &'static [(&'static str, &'static str)],
    /// Flags that would keep the framework from running exactly the selected tests to their end.
    pub refused: &'static [&'static str],
    /// [`TEST_IS_A_FILE`], or else what the framework changes about that.
    pub capabilities: Capabilities,
}

/// The capabilities of a framework whose tests are files, which one process can take one at a time.
pub const TEST_IS_A_FILE: Capabilities = Capabilities {
    counts_its_list: true,
    only_failures_exit_code: Some(ONLY_FAILURES),
    // Without `CI`, a test with a missing snapshot writes one into the disposable pod and passes.
    env: &[("CI", "true")],
    batch_bytes: SEPARATE_ARGUMENT_BYTES,
    scope: |_, selector| selector,
    resident: Some(|config, program, timeout| Resident {
        command: launch(config, program, Some("resident")),
        bundle: config.bundle(program, timeout).expect("every JavaScript framework has a bundle"),
        reads_commands: false,
    }),
    ..Capabilities::DEFAULT
};

fn launch(config: &FrameworkConfig, program: &[String], mode: Option<&str>) -> Vec<String> {
    let FrameworkConfig { name, list_args, named, .. } = config;
    let mut request =
        json!({"framework": name, "program": program, "listArgs": list_args, "named": named});
    if let Some(mode) = mode {
        request[mode] = true.into();
    }
    // A distroless image has Node, but not on the `PATH`.
    let node = program.first().filter(|it| it.ends_with("/node")).map_or("node", |it| it);
    vec![node.into(), format!("/{FOLDER}/launch.cjs"), request.to_string()]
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
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: self.adapter.program,
            paths: Ok(self.adapter.paths),
            ..self.adapter.capabilities
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, self.adapter.refused)
    }

    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        let scripts = LAUNCHER.iter().chain(self.adapter.scripts);
        let files = scripts.map(|&(name, text)| (name, text.to_owned())).collect();
        Some(Bundle { name: FOLDER, files })
    }

    fn merge(&self, program: &[String], _groups: &[&str], _is_complete: bool) -> Option<Merge> {
        let files =
            [("merge.cjs", include_str!("merge.cjs")), ("send.cjs", include_str!("send.cjs"))];
        Some(Merge::new(launch(self.config, program, Some("merge")), &files))
    }

    fn list(&self, program: &[String], _list_args: &[String]) -> Vec<String> {
        self.run(program, None, &[])
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        join(&launch(self.config, program, None), selectors)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(marks::Log::new(selection))
    }
}
