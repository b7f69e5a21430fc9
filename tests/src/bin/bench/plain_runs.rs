//! Measures a framework's suite on two workers, compared with the framework's own run on two
//! processes in one pod.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testjobs_tests::{Cluster, Namespace, Suite};

use crate::Settings;
use crate::baselines::{Work, pod, wait_for_complete};
use crate::plugin::{Usage, clear, run};
use crate::samples::Target::AtMost;
use crate::samples::{Samples, compare};

/// A suite, and the pod in which both testjobs and the framework run it.
struct Contest {
    ns: Namespace,
    framework: &'static str,
    spec: Value,
}

impl Contest {
    fn new(framework: &'static str, suite: Suite, workdir: &str) -> Self {
        let ns = Namespace::new();
        let mut spec = pod(&suite.load(ns.cluster()), &[]);
        let test = &mut spec["containers"][0];
        (test["workingDir"], test["volumeMounts"]) = (json!(workdir), json!([]));
        test["env"] = json!([{"name": "CI", "value": "true"}]);
        spec["volumes"] = json!([]);
        Self { ns, framework, spec }
    }

    /// Mounts a folder of the node, or else an empty folder.
    fn mount(&mut self, from: Option<&Path>, to: &str) {
        let volumes = self.spec["volumes"].as_array_mut().unwrap();
        let name = format!("folder-{}", volumes.len());
        volumes.push(match from {
            Some(path) => json!({"name": name, "hostPath": {"path": path}}),
            None => json!({"name": name, "emptyDir": {}}),
        });
        let mounts = self.spec["containers"][0]["volumeMounts"].as_array_mut().unwrap();
        mounts.push(json!({"name": name, "mountPath": to}));
    }

    /// Gives the pod a shell, and these files in its working directory.
    fn add_files(&mut self, files: &[(String, String)]) {
        let folder = self.ns.cluster().dir().join(self.ns.name());
        Cluster::add_busybox(&folder);
        self.mount(Some(&folder.join("bin")), "/bin");
        fs::create_dir_all(folder.join("files")).unwrap();
        for (name, text) in files {
            fs::write(folder.join("files").join(name), text).unwrap();
        }
        if !files.is_empty() {
            let workdir = self.spec["containers"][0]["workingDir"].as_str().unwrap().to_owned();
            self.mount(Some(&folder.join("files")), &workdir);
        }
    }

    /// Times a run of testjobs, and leaves its objects in the namespace.
    fn run(&self, args: &[&str]) -> f64 {
        self.usage(args).seconds
    }

    fn usage(&self, args: &[&str]) -> Usage {
        let mut spec = self.spec.clone();
        spec["containers"][0].as_object_mut().unwrap().remove("command");
        let template = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        self.ns.editor().write("pod.json", template.to_string());
        let common = ["--pod-template=pod.json", "--framework", self.framework];
        let (usage, report) = run(self.ns.editor(), &[&common, args].concat());
        assert!(report.summary["passed"] > 0);
        usage
    }

    fn ours(&self, args: &[&str]) -> f64 {
        let seconds = self.run(args);
        clear(&self.ns);
        seconds
    }

    fn plain(&self, command: &[&str]) -> f64 {
        let mut pod = self.spec.clone();
        pod["containers"][0]["command"] = json!(command);
        wait_for_complete(&self.ns, Work { tests: 1, parallelism: 1, pod: &pod })
    }

    fn measure(&self, settings: &Settings, args: &[&str], command: &[&str], most: f64) {
        let [ours, plain] = compare([
            (settings.pairs, &|| self.ours(args)),
            (settings.pairs, &|| self.plain(command)),
        ]);
        plain.report("the plain run in one Job, s");
        judge(&ours, &plain, args[0], most);
    }
}

fn judge(ours: &Samples, plain: &Samples, way: &str, most: f64) {
    ours.report(&format!("testjobs {way}, listing included, s"));
    ours.ratio_to(plain).judge("  against the plain run, times", AtMost(most));
}

pub fn jest(settings: &Settings) {
    installed_project(settings, "jest", settings.jest.as_deref(), &["jest/bin/jest.js"]);
}

pub fn vitest(settings: &Settings) {
    installed_project(
        settings,
        "vitest",
        settings.vitest.as_deref(),
        &["vitest/vitest.mjs", "run"],
    );
}

/// `project` is the value of the framework's flag: a folder, and then the framework's arguments.
fn installed_project(
    settings: &Settings,
    framework: &'static str,
    project: Option<&str>,
    program: &[&str],
) {
    let Some((folder, args)) = project.map(|it| it.split_once(' ').unwrap_or((it, ""))) else {
        return println!("  not measured: give a project with --{framework}");
    };
    println!("  the suite in {folder}, 2 at a time");
    let mut contest = Contest::new(framework, Suite::Javascript, "/project");
    contest.add_files(&[]);
    contest.mount(Some(&fs::canonicalize(folder).unwrap()), "/project");
    // No run gets the durations that an earlier run has cached.
    contest.mount(None, "/project/node_modules/.vite");
    let (args, script) =
        (args.split_whitespace().collect::<Vec<_>>(), format!("node_modules/{}", program[0]));
    let plain = [&["node", &script], &program[1..], &["--maxWorkers=2"], &args].concat();
    contest.measure(settings, &[&["--workers=2", "--"][..], &args].concat(), &plain, 1.1);
}

const PLAYWRIGHT_CONFIG: &str = "module.exports = {
  outputDir: '/tmp/results',
  webServer: { command: 'node app.js', port: 8080 },
  use: { baseURL: 'http://127.0.0.1:8080', launchOptions: { executablePath: '/usr/lib/chromium/chromium' } },
  projects: [
    { name: 'sign-in', testMatch: 'sign-in.js' },
    { name: 'shop', dependencies: ['sign-in'], use: { storageState: '/tmp/state.json' } },
  ],
};";
const PLAYWRIGHT_SET_UP: &str = "require('@playwright/test').test('signs in', async ({ page }) => {
  await page.goto('/');
  await page.context().storageState({ path: '/tmp/state.json' });
});";
const PLAYWRIGHT_TESTS: &str = "const { test, expect } = require('@playwright/test');
for (let books = 0; books < 5; books++) test(`adds to ${books} books`, async ({ page }) => {
  await page.goto(`/?books=${books}`);
  await page.getByRole('button').click();
  await expect(page.locator('#order')).toHaveText(String(25 * (books + 1)));
});";

pub fn playwright(settings: &Settings) {
    let files = settings.size(12, 2);
    println!(
        "  {} tests in Chromium, with a web server and a set-up project, 2 at a time",
        5 * files
    );
    let app = include_str!("../../../../examples/playwright/app.js");
    let shared = [
        ("playwright.config.js", PLAYWRIGHT_CONFIG),
        ("sign-in.js", PLAYWRIGHT_SET_UP),
        ("app.js", app),
    ];
    let tests = (0..files).map(|number| (format!("{number}.spec.js"), PLAYWRIGHT_TESTS.into()));
    let mut contest = Contest::new("playwright", Suite::Playwright, "/suite/shop");
    contest.add_files(
        &tests.chain(shared.map(|(name, text)| (name.into(), text.into()))).collect::<Vec<_>>(),
    );
    for folder in ["/usr/lib", "/usr/share", "/etc/fonts"] {
        contest.mount(Some(Path::new(folder)), folder);
    }
    let plain = ["node", "../node_modules/@playwright/test/cli.js", "test", "--workers=2"];
    contest.measure(settings, &["--workers=2"], &plain, 1.15);
}

fn networkx(settings: &Settings) -> (Contest, &'static str) {
    let folder = settings.size("networkx/algorithms", "networkx/utils");
    println!("  the pytest suite in {folder}, 2 at a time");
    (Contest::new("pytest", Suite::Pytest, Suite::PYTHON_PACKAGES), folder)
}

pub fn pytest_in_batches(settings: &Settings) {
    let (contest, folder) = networkx(settings);
    let args = ["--batch=auto", "--parallelism=2", "--list-arg", folder];
    contest.measure(settings, &args, &["pytest", "-n", "2", folder], 1.3);
}

pub fn pytest_on_workers(settings: &Settings) {
    let (contest, folder) = networkx(settings);
    let args = ["--workers=2", "--list-arg", folder, "--history=networkx"];
    // Each first run fills an empty history, which the run after it reads.
    let first = || {
        let seconds = contest.run(&args);
        crate::plugin::wait_for_idle();
        seconds
    };
    let [first, second, plain] = compare([
        (settings.pairs, &first),
        (settings.pairs, &|| contest.ours(&args)),
        (settings.pairs, &|| contest.plain(&["pytest", "-n", "2", folder])),
    ]);
    plain.report("pytest -n 2 in one Job, s");
    judge(&first, &plain, "--workers=2", 1.0);
    judge(&second, &plain, "--workers=2 with a history", 0.9);
}

pub fn coverage(settings: &Settings) {
    let (contest, folder) = networkx(settings);
    let (ours, plain) = (["--workers=2", "--list-arg", folder], ["pytest", "-n", "2", folder]);
    let [ours, ours_covered, plain, plain_covered] = compare([
        (settings.pairs, &|| contest.ours(&ours)),
        (settings.pairs, &|| contest.ours(&[&ours[..], &["--", "--cov=networkx"]].concat())),
        (settings.pairs, &|| contest.plain(&plain)),
        (settings.pairs, &|| contest.plain(&[&plain[..], &["--cov=networkx"]].concat())),
    ]);
    let (ours, plain) = (ours_covered.excess_over(&ours), plain_covered.excess_over(&plain));
    plain.report("coverage adds to pytest -n 2, s");
    ours.report("coverage adds to testjobs --workers=2, s");
    ours.excess_over(&plain).judge("  more than to the plain run, s", AtMost(5.0));
}

/// Each context's name is random, so it cannot be compressed to less than 32 KiB.
const MUCH_COVERAGE: &str = "import os
def test(cov):
    for _ in range(32 * int(os.environ['MIB'])): cov.switch_context(os.urandom(32 << 10).hex()); covered()
def covered():
    pass
";

pub fn coverage_memory(settings: &Settings) {
    let mut contest = Contest::new("pytest", Suite::Pytest, "/project");
    contest.add_files(&[("test_it.py".into(), MUCH_COVERAGE.into())]);
    let peaks = [1, settings.size(48, 2)].map(|mib| {
        let size = format!("--env=MIB={mib}");
        let peak = contest.usage(&["--workers=1", &size, "--", "--cov=."]).peak_mib;
        println!("  with {mib} MiB of compressed coverage data, the plugin peaks at {peak:.0} MiB");
        clear(&contest.ns);
        peak
    });
    Samples::of(&[peaks], |[small, large]| large / small)
        .judge("  the larger against the smaller, times", AtMost(1.5));
}

pub fn instant_pytest(settings: &Settings) {
    let files = settings.size(200, 2);
    println!("  {} instant pytest tests in {files} files, 2 at a time", 100 * files);
    let text =
        "import pytest\n@pytest.mark.parametrize('number', range(100))\ndef test(number): pass\n";
    let mut contest = Contest::new("pytest", Suite::Pytest, "/project");
    contest.add_files(
        &(0..files).map(|it| (format!("test_{it}.py"), text.into())).collect::<Vec<_>>(),
    );
    contest.measure(settings, &["--workers=2"], &["pytest", "-n", "2"], 1.0);
}
