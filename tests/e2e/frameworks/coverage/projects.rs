//! A small project for each coverage tool. In each, every test covers lines that no other test does,
//! and no test loads the file `unused`.

use testjobs_tests::{Project, Suite};

/// In a project's files, this word stands for the floor.
const FLOOR: &str = "FLOOR";

pub struct Case {
    pub project: Project,
    pub framework: &'static str,
    /// The words after `--`.
    pub command: &'static str,
    /// A shell command that does the plain run, and prints its lcov report.
    pub plain: String,
    /// The path and text of the file that has the floor.
    config: Option<(&'static str, &'static str)>,
}

impl Case {
    fn new(
        suite: Suite,
        framework: &'static str,
        command: &'static str,
        files: &[(&'static str, &'static str)],
    ) -> Self {
        let config = files.iter().copied().find(|(_, text)| text.contains(FLOOR));
        let plain = format!("{command} >&2; cat coverage/lcov.info");
        let case = Self { project: Project::new(suite, files), framework, command, plain, config };
        case.set_floor(0.0);
        case
    }

    /// Returns whether the tool has floors.
    pub fn set_floor(&self, percent: f64) -> bool {
        self.config
            .inspect(|(path, text)| {
                self.project.write(path, &text.replace(FLOOR, &format!("{percent:.2}")))
            })
            .is_some()
    }
}

/// `test_none.py` has no test, so only a collection imports it. `child.py` runs in a subprocess.
pub fn pytest() -> Case {
    let files = [
        (
            "pytest.ini",
            "[pytest]\npythonpath = .\naddopts = --cov=shop --cov-report=xml --cov-report=lcov:coverage/lcov.info",
        ),
        (
            ".coveragerc",
            "[run]\nbranch = true\npatch = subprocess\n[report]\nprecision = 2\nfail_under = FLOOR",
        ),
        ("shop/__init__.py", ""),
        (
            "shop/cart.py",
            "def price(n):\n    if n == 1:\n        return 1\n    if n == 2:\n        return 2\n    if n == 3:\n        return 3\n    return 0\n",
        ),
        ("shop/child.py", "print('in a child')\n"),
        ("shop/imported.py", "A = 1\n"),
        ("shop/unused.py", "B = 2\nC = 3\n"),
        ("test_none.py", "import shop.imported"),
        (
            "test_a.py",
            "from shop.cart import price\ndef test_1(): price(1)\ndef test_2(): price(2)",
        ),
        (
            "test_b.py",
            "import subprocess, sys\ndef test_3(): subprocess.run([sys.executable, '-c', 'import coverage; coverage.process_startup(); import shop.child'], check=True)",
        ),
    ];
    Case::new(Suite::Pytest, "pytest", "pytest", &files)
}

fn javascript(
    framework: &'static str,
    command: &'static str,
    config: (&'static str, &'static str),
) -> Case {
    let cart = "exports.price = (n) => {\n  if (n === 1) {\n    return 1;\n  }\n  if (n === 2) {\n    return 2;\n  }\n  if (n === 3) {\n    return 3;\n  }\n  return 0;\n};\n";
    let files =
        [config, ("src/cart.js", cart), ("src/unused.js", "exports.a = 1;\nexports.b = 2;\n")];
    let mut case = Case::new(Suite::Javascript, framework, command, &files);
    case.plain = format!("PATH=/suite/node_modules/.bin:$PATH; {}", case.plain);
    for n in 1..=3 {
        let head = match framework {
            "vitest" => "import { price } from '../src/cart.js';",
            "node" => "const { it } = require('node:test'), { price } = require('../src/cart.js');",
            _ => "const { price } = require('../src/cart.js');",
        };
        case.project.write(
            &format!("test/{n}.test.js"),
            &format!("{head}\nit('{n}', () => {{ price({n}) }});\n"),
        );
    }
    if framework == "vitest" {
        case.project.write("src/cart.js", &cart.replace("exports.price", "export const price"));
    }
    case
}

pub fn jest(command: &'static str) -> Case {
    let config = r#"{"jest": {"collectCoverageFrom": ["src/*.js"], "coverageThreshold": {"global": {"lines": FLOOR}}}}"#;
    javascript("jest", command, ("package.json", config))
}

pub fn vitest() -> Case {
    let config = "export default { cacheDir: '/tmp/vite', test: { globals: true, coverage: {
        enabled: true, include: ['src/*.js'], reporter: ['lcov', 'cobertura'], thresholds: { lines: FLOOR } } } }";
    javascript(
        "vitest",
        "node ../node_modules/vitest/vitest.mjs run",
        ("vitest.config.mjs", config),
    )
}

/// c8 and nyc both read this file.
pub fn around_mocha(command: &'static str) -> Case {
    let config = r#"{"all": true, "include": ["src"], "reporter": ["lcov"], "check-coverage": true, "lines": FLOOR}"#;
    let case = javascript("mocha", command, (".nycrc.json", config));
    case.project.write("package.json", "{}");
    case.project.write(".mocharc.json", "{}");
    case
}

/// The image's Node has no flags for floors.
pub fn node() -> Case {
    let command = "node --test --experimental-test-coverage --test-reporter=lcov --test-reporter-destination=/tmp/lcov.info";
    Case {
        plain: format!("{command} >&2; cat /tmp/lcov.info"),
        ..javascript("node", command, ("package.json", "{}"))
    }
}

/// Go writes no lcov, so the plain run prints its profile.
pub fn go() -> Case {
    let files = [
        ("go.mod", "module example.com/shop\n\ngo 1.22\n"),
        (
            "cart/cart.go",
            "package cart\n\nfunc Price(n int) int {\n\tif n == 1 {\n\t\treturn 1\n\t}\n\tif n == 2 {\n\t\treturn 2\n\t}\n\treturn 0\n}\n",
        ),
        (
            "cart/cart_test.go",
            "package cart\n\nimport \"testing\"\n\nfunc TestA(*testing.T) { Price(1) }\nfunc TestB(*testing.T) { Price(2) }\nfunc TestC(*testing.T) {}\n",
        ),
        ("unused/unused.go", "package unused\n\nfunc F() int {\n\treturn 1\n}\n"),
    ];
    let plain = "go test -coverprofile=/tmp/c.out ./... >&2; cat /tmp/c.out".into();
    Case { plain, ..Case::new(Suite::Go, "go", "go test -coverprofile=c.out", &files) }
}

/// `SimpleCov` has no lcov formatter, so the project brings one.
pub fn simplecov() -> Case {
    let helper = r##"require "simplecov"
        class Plain
          def format(result)
            text = result.files.map { |it| ["SF:#{it.project_filename[1..]}", it.covered_lines.map { |line| "DA:#{line.number},1" }] }
            File.write("#{SimpleCov.coverage_path}/plain.txt", text.join("\n"))
          end
        end
        SimpleCov.start { enable_coverage :branch; track_files "lib/*.rb"; add_filter "spec"; formatter Plain; minimum_coverage FLOOR }"##;
    let files = [
        (".rspec", "--require spec_helper"),
        ("spec/spec_helper.rb", helper),
        (
            "lib/cart.rb",
            "def price(n)\n  if n == 1\n    1\n  elsif n == 2\n    2\n  else\n    0\n  end\nend\n",
        ),
        ("lib/imported.rb", "A = 1\n"),
        ("lib/unused.rb", "B = 2\nC = 3\n"),
        ("spec/none_spec.rb", "require 'imported'"),
        (
            "spec/cart_spec.rb",
            "require 'cart'\nRSpec.describe('cart') { it { price(1) }; it { price(2) }; it { } }",
        ),
    ];
    let plain = r#"ruby -e '$0 = "rspec"; require "rspec/core"; RSpec::Core::Runner.invoke' >&2; cat coverage/plain.txt"#.into();
    Case { plain, ..Case::new(Suite::Rspec, "rspec", "", &files) }
}
