//! `init` and `--setup` with the real pip, uv, npm and pnpm, in images that have only a toolchain.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::json;
use testjobs_tests::{Background, CommandExt, Index, Namespace, Signal, Suite};

use super::image;

/// A project in a user's working folder, and an index with the project's dependencies.
struct Checkout {
    ns: Namespace,
    index: Index,
    image: &'static str,
}

impl Checkout {
    fn new(toolchain: Suite, files: &[(&str, &str)]) -> Self {
        let index = Index::start(image(Suite::Index));
        let checkout = Self { ns: Namespace::new(), index, image: image(toolchain) };
        for (path, text) in files {
            checkout.save(path, text);
        }
        checkout
    }

    fn save(&self, path: &str, text: &str) {
        self.ns.editor().save(path, text);
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.ns.editor().dir().join(path)).unwrap()
    }

    /// Runs a script that writes lock files.
    fn lock(&self, script: &str) {
        self.index.run(self.image, self.ns.editor(), script);
    }

    fn init(&self) {
        self.ns.testjobs(&["init"]).run().success();
    }

    /// Takes `workers` out of the suite file, which no flag can do.
    fn use_jobs(&self) {
        let suite = self.read("testjobs.yaml");
        let lines = suite.split_inclusive('\n').filter(|line| !line.starts_with("workers:"));
        self.save("testjobs.yaml", &lines.collect::<String>());
    }

    /// `kubectl testjobs run`, with the stand-ins for the stock image and the public index.
    /// The suite file must be named, since `run` reads it by default only if no image is given.
    fn run(&self, args: &[&str]) -> Command {
        let mut command = self.ns.testjobs(&["run", "-f=testjobs.yaml", "--image", self.image]);
        command.args(self.index.flags()).args(args);
        command
    }

    /// Starts a watch, and waits for its first round, which must be green.
    fn watch(&self, args: &[&str]) -> Background {
        let mut watch = self.run(&["-o=ndjson", "--watch", "--workers=1"]).args(args).start();
        assert_eq!(round(&mut watch, 1), (0, vec![]));
        watch
    }

    fn stop(&self, watch: Background) {
        watch.signal(Signal::Int);
        watch.wait().exits(130);
        assert_eq!(self.ns.contents(), [""; 0]);
    }
}

/// Waits until the watch is idle for the `count`th time. Returns the last round's exit code, and
/// the tests that did not pass in that round.
fn round(watch: &mut Background, count: usize) -> (i64, Vec<String>) {
    watch.until("a round's end", |it| it.stderr().matches("Waiting for a change").count() >= count);
    let ends = watch.events("runFinished");
    assert!(ends.len() >= count, "a round ended without a run");
    let tests = watch.events("testFinished");
    let latest: BTreeMap<_, _> =
        tests.iter().map(|test| (test["name"].as_str().unwrap(), &test["verdict"])).collect();
    let red = latest.into_iter().filter(|(_, verdict)| *verdict != "passed");
    (ends.last().unwrap()["exitCode"].as_i64().unwrap(), red.map(|(name, _)| name.into()).collect())
}

/// A package in a `src/` layout, which Python finds only once the package is installed.
fn python_package(dependencies: &str) -> Checkout {
    let pyproject = format!(
        "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
         [project]\nname = 'shop'\nversion = '1.0'\nrequires-python = '>=3.11'\n{dependencies}\n"
    );
    let files = [
        ("pyproject.toml", pyproject.as_str()),
        ("src/shop/__init__.py", ""),
        ("src/shop/prices.py", "PRICE = 1\n"),
    ];
    Checkout::new(Suite::Python, &files)
}

/// The index also has six 1.17.0, so the first test passes only if the project's pin holds.
const PYTHON_TESTS: &str = "import six\nfrom shop import prices\n\
    def test_pinned(): assert six.__version__ == '1.16.0'\n\
    def test_price(): assert prices.PRICE == 2\n";

const PYTHON_VERDICTS: [(&str, &str); 2] =
    [("tests/test_shop.py::test_pinned", "passed"), ("tests/test_shop.py::test_price", "failed")];

#[test]
fn init_then_run_installs_with_pip_on_restricted_workers() {
    let shop =
        python_package("dependencies = ['six==1.16.0']\noptional-dependencies.test = ['pytest']");
    shop.save("tests/test_shop.py", PYTHON_TESTS);
    shop.init();

    let output = shop.run(&["-o=json", "--restricted", "--workers=2"]).run().exits(1);

    assert_eq!(output.report().verdicts(), PYTHON_VERDICTS);
}

#[test]
fn init_then_run_installs_the_lock_file_of_uv_in_restricted_batches() {
    let shop = python_package("dependencies = ['six']\n[dependency-groups]\ntest = ['pytest']");
    shop.save("tests/test_shop.py", PYTHON_TESTS);
    shop.lock("pip install uv; uv lock --upgrade-package six==1.16.0");
    shop.init();
    shop.use_jobs();

    let output = shop.run(&["-o=json", "--batch=2", "--restricted"]).run().exits(1);

    assert_eq!(output.report().verdicts(), PYTHON_VERDICTS);
}

/// A Mocha project whose `test/locked.js` passes only with is-number 6.0.0. The index also has
/// 7.0.0.
fn node_package(other_test: (&str, &str)) -> Checkout {
    let package = json!({
        "name": "shop",
        "scripts": {"test": "mocha"},
        "dependencies": {"escape-html": "1.0.3", "is-number": "6.0.0"},
        "devDependencies": {"mocha": "*"},
    });
    let locked = "const { version } = require('is-number/package.json');\n\
        it('has the locked version', () => require('assert').equal(version, '6.0.0'));\n";
    let package = package.to_string();
    Checkout::new(
        Suite::Node,
        &[("package.json", &package), ("test/locked.js", locked), other_test],
    )
}

/// A script that locks the project and then widens its range, so that only the lock file holds
/// is-number at 6.0.0.
fn lock_old_version(lock: &str) -> String {
    format!("{lock}; npm pkg set 'dependencies.is-number=>=6'; {lock}")
}

const NPM_LOCK: &str = "npm install --package-lock-only";

const FAILING_TEST: (&str, &str) =
    ("test/price.js", "it('costs 2', () => require('assert').equal(1, 2));\n");

const NODE_VERDICTS: [(&str, &str); 2] =
    [("test/locked.js", "passed"), ("test/price.js", "failed")];

#[test]
fn init_then_run_installs_the_lock_file_of_npm_in_a_job_for_each_test() {
    let shop = node_package(FAILING_TEST);
    shop.lock(&lock_old_version(NPM_LOCK));
    shop.init();
    shop.use_jobs();

    let output = shop.run(&["-o=json"]).run().exits(1);

    assert_eq!(output.report().verdicts(), NODE_VERDICTS);
}

#[test]
fn init_then_run_installs_the_lock_file_of_pnpm_on_restricted_workers() {
    let shop = node_package(FAILING_TEST);
    let lock = lock_old_version("pnpm install --lockfile-only --store-dir /tmp/store");
    shop.lock(&format!("npm install --global pnpm; {lock}"));
    shop.init();

    let output = shop.run(&["-o=json", "--restricted", "--workers=1"]).run().exits(1);

    assert_eq!(output.report().verdicts(), NODE_VERDICTS);
}

#[test]
fn a_watch_tests_the_checkout_and_not_the_copy_that_the_setup_installed() {
    let shop = python_package("");
    shop.save("src/shop/stock.py", "");
    let tests = "def test_price():\n  from shop import prices\n  assert prices.PRICE == 1\n\
        def test_stock(): import shop.stock\n";
    shop.save("tests/test_shop.py", tests);
    shop.init();
    let mut watch = shop.watch(&["--setup=pip install . pytest"]);

    shop.save("src/shop/prices.py", "PRICE = 2\n");
    assert_eq!(round(&mut watch, 2), (1, vec!["tests/test_shop.py::test_price".into()]));
    shop.save("src/shop/prices.py", "PRICE = 1\n");
    assert_eq!(round(&mut watch, 3), (0, vec![]));
    // The build has left copies of the module in `build/` and among the installed packages.
    fs::remove_file(shop.ns.editor().dir().join("src/shop/stock.py")).unwrap();
    assert_eq!(round(&mut watch, 4), (1, vec!["tests/test_shop.py::test_stock".into()]));

    // None of these edits touched a manifest, so the first worker's set-up served every round.
    let attempts = watch.events("attemptFinished");
    assert!(attempts.iter().all(|it| it["pod"] == attempts[0]["pod"]), "{attempts:#?}");
    shop.stop(watch);
}

#[test]
fn a_watch_applies_the_root_hooks_that_a_mocha_project_has_in_each_round() {
    let shop = node_package(("test/hooks.js", "beforeEach(() => {});\n"));
    shop.init();
    let mut watch = shop.watch(&[]);

    shop.save("test/more-hooks.js", "afterEach(() => { throw new Error('leak') });\n");

    assert_eq!(round(&mut watch, 2), (1, vec!["test/locked.js".into()]));
    shop.stop(watch);
}

#[test]
fn a_watch_loses_a_dependency_that_leaves_the_requirements_file() {
    let files =
        [("requirements.txt", "pytest\nsix\n"), ("test_shop.py", "def test_six(): import six\n")];
    let shop = Checkout::new(Suite::Python, &files);
    shop.init();
    let mut watch = shop.watch(&[]);

    // pip removes nothing, so repeating the set-up in the same pod would leave this round green.
    shop.save("requirements.txt", "pytest\n");

    assert_eq!(round(&mut watch, 2), (1, vec!["test_shop.py::test_six".into()]));
    shop.stop(watch);
}

#[test]
fn a_watch_follows_the_lock_file_to_a_new_version_and_to_a_removed_dependency() {
    let shop =
        node_package(("test/escape.js", "it('escapes', () => require('escape-html')(''));\n"));
    // The later versions of the files are made now, so that one pod makes them all.
    shop.lock(&format!(
        "{}; mkdir later; cp package*.json /tmp; cd /tmp
        npm update --package-lock-only is-number; cp package-lock.json /checkout/later/updated
        npm uninstall --package-lock-only escape-html; cp package-lock.json /checkout/later/removed
        cp package.json /checkout/later/manifest",
        lock_old_version(NPM_LOCK)
    ));
    shop.init();
    let mut watch = shop.watch(&[]);

    shop.save("package-lock.json", &shop.read("later/updated"));
    assert_eq!(round(&mut watch, 2), (1, vec!["test/locked.js".into()]));
    shop.save("package.json", &shop.read("later/manifest"));
    shop.save("package-lock.json", &shop.read("later/removed"));
    assert_eq!(round(&mut watch, 3), (1, vec!["test/escape.js".into(), "test/locked.js".into()]));
    shop.stop(watch);
}
