//! A generated suite in each framework's syntax.

use super::generate::{Behaviour, File, Framework, Function, Generated};

/// What a test prints before it hangs, so that the plain run needs no timeout.
pub const HANGING: &str = "hanging from here on";

/// The path and the text of each file.
pub fn files(suite: &Generated) -> Vec<(String, String)> {
    let shared: &[_] = match suite.framework {
        Framework::Pytest => &[("conftest.py", CONFTEST)],
        Framework::Go | Framework::GoBinaries => &[("go.mod", "module shop\ngo 1.20\n")],
        _ => &JAVASCRIPT_PROJECT,
    };
    let test_file = |file| match suite.framework {
        Framework::Pytest => pytest_file(file),
        Framework::Go | Framework::GoBinaries => go_file(file),
        framework => javascript_file(framework, file),
    };
    let shared = shared.iter().map(|&(path, text)| (path.to_owned(), text.to_owned()));
    shared.chain(suite.files.iter().map(test_file)).collect()
}

fn functions(file: &File, source: fn(&Function) -> String) -> String {
    file.functions.iter().map(source).collect::<Vec<_>>().join("\n")
}

/// This file has no session hook, since testjobs relies more on pytest's exit code in a suite
/// without such a hook.
const CONFTEST: &str = "import pytest
@pytest.fixture
def bad_set_up(): raise OSError('set-up')
@pytest.fixture
def bad_teardown():
    yield
    raise OSError('teardown')
@pytest.fixture(scope='module', autouse=True)
def leaks():
    found = []
    yield found
    assert not found
";

fn pytest_file(file: &File) -> (String, String) {
    let noise = "os.write(1, b'starting'); atexit.register(os.write, 1, b'done')\n";
    let noise = if file.noisy { noise } else { "" };
    let functions = functions(file, pytest_function);
    let text = format!("import atexit, os, signal, time, pytest\n{noise}{functions}\n");
    (format!("test_{}.py", file.name), text)
}

fn pytest_function(function: &Function) -> String {
    let (fixture, body) = match function.behaviour {
        Behaviour::Passes => ("", "pass"),
        Behaviour::Skips => ("", "pytest.skip('not today')"),
        Behaviour::Fails => ("", "assert 1 == 2"),
        Behaviour::FailsInSetUp => ("bad_set_up", "pass"),
        Behaviour::FailsInTeardown => ("bad_teardown", "pass"),
        Behaviour::Crashes => ("", "os.kill(os.getpid(), signal.SIGSEGV)"),
        Behaviour::Hangs => (
            "capfd",
            &*format!(
                "\n    with capfd.disabled(): os.write(1, b'{HANGING}')\n    time.sleep(3600)"
            ),
        ),
        Behaviour::Exits(code) => ("", &*format!("os._exit({code})")),
        Behaviour::SpoilsSharedTeardown => ("leaks", "leaks.append(1)"),
        Behaviour::FailsAtExit => ("", "atexit.register(os._exit, 1)"),
    };
    format!("def test_{}({fixture}): {body}", function.number)
}

/// Each framework runs one file at a time on any machine. Without Babel, Jest starts sooner. Most
/// tests cannot reach the framework's own `process`, so they leave a file for the teardown to find.
const JAVASCRIPT_PROJECT: [(&str, &str); 7] = [
    (
        "package.json",
        r#"{"jest": {"maxWorkers": 1, "transform": {}, "globalTeardown": "./teardown.js"}}"#,
    ),
    ("fixtures.js", "exports.mochaGlobalTeardown = require('./teardown.js')"),
    ("setup.mjs", VITEST_SETUP),
    (".mocharc.json", r#"{"spec": "*.test.js", "require": "./fixtures.js"}"#),
    (
        "vitest.config.mjs",
        "export default { cacheDir: '/tmp/vite', test: { globals: true, maxWorkers: 1, globalSetup: './setup.mjs' } }",
    ),
    (
        "playwright.config.js",
        "module.exports = { workers: 1, timeout: 0, outputDir: '/tmp/out', globalTeardown: './teardown.js' }",
    ),
    (
        "teardown.js",
        "module.exports = () => {
  if (require('fs').existsSync(`/tmp/leak-${process.pid}`)) throw new Error('leak');
};",
    ),
];

/// Vitest only prints the error of a teardown that throws.
const VITEST_SETUP: &str = "import check from './teardown.js';
export function teardown() { try { check() } catch { process.exitCode = 1 } }";

fn javascript_file(framework: Framework, file: &File) -> (String, String) {
    let head = match framework {
        Framework::Mocha => "const afterAll = after, framework = process.pid;",
        Framework::Playwright => {
            "const { test: it } = require('@playwright/test'), framework = process.ppid;
const { afterAll, afterEach, beforeEach } = it, describe = (_, body) => it.describe(body);"
        }
        Framework::Vitest => "const framework = process.ppid;",
        _ => "const framework = process.pid;",
    };
    let noise = "fs.writeSync(1, 'starting'); afterAll(() => { fs.writeSync(1, 'done') });\n";
    let noise = if file.noisy { noise } else { "" };
    let (name, functions) = (file.name, functions(file, javascript_function));
    // In Mocha, a hook outside any `describe` would be for all files.
    let text = format!(
        "{head}
const fs = require('fs');
const fail = () => {{ throw new Error('no') }};
let spoiled = false;
describe('{name}', () => {{
afterAll(() => {{ if (spoiled) fail() }});
{noise}{functions}
}});\n"
    );
    (format!("{name}.test.js"), text)
}

fn javascript_function(function: &Function) -> String {
    let test =
        |call, body: &str| format!("{call}('case {}', () => {{ {body} }});", function.number);
    let hooked =
        |hook| format!("describe('hooked', () => {{ {hook}(fail); {} }});", test("it", ""));
    match function.behaviour {
        Behaviour::Passes => test("it", ""),
        Behaviour::Skips => test("it.skip", "fail()"),
        Behaviour::Fails => test("it", "fail()"),
        Behaviour::FailsInSetUp => hooked("beforeEach"),
        Behaviour::FailsInTeardown => hooked("afterEach"),
        Behaviour::Crashes => test("it", "process.kill(process.pid, 'SIGSEGV')"),
        // The test blocks the thread, so the framework's own timeout cannot fire.
        Behaviour::Hangs => {
            let block = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)";
            test("it", &format!("fs.writeSync(1, '{HANGING}'); {block}"))
        }
        Behaviour::Exits(code) => test("it", &format!("process.exit({code})")),
        Behaviour::SpoilsSharedTeardown => test("it", "spoiled = true"),
        Behaviour::FailsAtExit => test("it", "fs.writeFileSync(`/tmp/leak-${framework}`, '')"),
    }
}

fn go_file(file: &File) -> (String, String) {
    let (name, noisy, functions) = (file.name, file.noisy, functions(file, go_function));
    let text = format!(
        r#"package {name}
import ("fmt"; "os"; "syscall"; "testing"; "time")
var spoiled, crashAtExit bool
func hang() {{ fmt.Println("{HANGING}"); time.Sleep(time.Hour) }}
func exit(code int) {{ syscall.Exit(code) }}
func TestMain(m *testing.M) {{
	const noisy = {noisy}
	if noisy {{ fmt.Print("starting") }}
	code := m.Run()
	if noisy {{ fmt.Println("done") }}
	if crashAtExit {{ panic("at exit") }}
	if spoiled {{ code = 1 }}
	os.Exit(code)
}}
{functions}
"#
    );
    (format!("{name}/{name}_test.go"), text)
}

fn go_function(function: &Function) -> String {
    let body = match function.behaviour {
        Behaviour::Passes => "",
        Behaviour::Skips => "t.Skip()",
        Behaviour::Fails => "t.Fail()",
        // Go has no set-up hook for one test. A subtest is the other place where a test fails outside its own body.
        Behaviour::FailsInSetUp => r#"t.Run("set-up", func(t *testing.T) { t.FailNow() })"#,
        Behaviour::FailsInTeardown => "t.Cleanup(t.Fail)",
        Behaviour::Crashes => r#"go panic("crash"); time.Sleep(time.Hour)"#,
        Behaviour::Hangs => "hang()",
        Behaviour::Exits(code) => &format!("exit({code})"),
        Behaviour::SpoilsSharedTeardown => "spoiled = true",
        Behaviour::FailsAtExit => "crashAtExit = true",
    };
    format!("func Test{}(t *testing.T) {{ {body} }}", function.number)
}
