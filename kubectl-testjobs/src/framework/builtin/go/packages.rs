//! Reads what became of each package in the output of `go test -json -list`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::framework::Unloadable;

/// An error of the compiler, such as `./cart_test.go:7:2: undefined: total`.
static COMPILER_ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(\S+\.go):(\d+):\d+: (.+)$").expect("a valid pattern"));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    output: String,
}

#[derive(Default)]
pub struct Package {
    pub output: String,
    pub state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Unfinished,
    Listed,
    /// The package does not compile, or its test program does not start.
    Failed,
}

pub fn parse(log: &str) -> Result<BTreeMap<String, Package>, String> {
    let mut packages = BTreeMap::<String, Package>::new();
    for line in log.lines().filter(|line| line.contains(r#""Package":"#)) {
        let event: Event =
            serde_json::from_str(line).map_err(|error| format!("{error} in {line:.200}"))?;
        let package = packages.entry(event.package).or_default();
        if !event.output.starts_with("ok  \t") {
            package.output.push_str(&event.output);
        }
        package.state = match event.action.as_str() {
            "pass" | "skip" => State::Listed,
            "fail" => State::Failed,
            _ => State::Unfinished,
        };
    }
    Ok(packages)
}

/// Each file that does not compile, and each package that fails for another reason. Before Go 1.24,
/// the compiler's output is not in events.
pub fn unloadable(log: &str) -> Vec<Unloadable> {
    let build_output = |line: &str| match serde_json::from_str::<Event>(line) {
        Ok(event) => (event.action == "build-output").then_some(event.output),
        Err(_) => Some(format!("{line}\n")),
    };
    let built: String = log.lines().filter_map(build_output).collect();
    let packages = parse(log).unwrap_or_default();
    // A build that succeeds may print such lines too: cgo's warnings, or the notes of `-gcflags=-m`.
    if !packages.is_empty() && packages.values().all(|it| it.state != State::Failed) {
        return Vec::new();
    }
    let errors = COMPILER_ERROR.captures_iter(&built).map(|it| it.extract::<3>());
    let errors = errors.filter(|(_, [_, _, message])| {
        !message.starts_with("warning:") && !message.starts_with("note:")
    });
    let mut files = BTreeMap::<_, Vec<_>>::new();
    errors.for_each(|(whole, [file, line, message])| {
        files.entry(file).or_default().push((whole, line, message))
    });
    let file = |(file, errors): (&&str, &Vec<(&str, &str, &str)>)| {
        let details: Vec<_> = errors.iter().map(|it| it.0).collect();
        Unloadable::new(file, errors[0].1.parse().ok(), errors[0].2, &details.join("\n"))
    };
    let mut all: Vec<_> = files.iter().map(file).collect();
    for (name, Package { output, state }) in packages {
        let is_unbuilt = output.contains(" [build failed]") || output.contains(" [setup failed]");
        if state == State::Failed && (files.is_empty() || !is_unbuilt) {
            let details = if is_unbuilt { format!("{built}{output}") } else { output };
            let message = details.lines().find(|it| !it.starts_with('#')).unwrap_or_default();
            all.push(Unloadable::new(&name, None, message, &details));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_does_not_compile_and_a_package_that_does_not_start_are_both_named() {
        let log = r#"./old_test.go:3:1: syntax error
{"ImportPath":"shop/a [shop/a.test]","Action":"build-output","Output":"a/a_test.go:7:2: undefined: total\n"}
{"ImportPath":"shop/a [shop/a.test]","Action":"build-output","Output":"a/a_test.go:9:2: undefined: tax\n"}
{"Action":"output","Package":"shop/a","Output":"FAIL\tshop/a [build failed]\n"}
{"Action":"fail","Package":"shop/a"}
{"Action":"output","Package":"shop/b","Output":"panic: no config\n"}
{"Action":"fail","Package":"shop/b"}
{"Action":"output","Package":"shop/c","Output":"x.go:1:1: only output\nTestC\n"}
{"Action":"pass","Package":"shop/c"}"#;
        let said = |it: Unloadable| format!("{} {:?} {}", it.name, it.error.line, it.error.message);
        let expected = [
            "old_test.go Some(3) syntax error",
            "a/a_test.go Some(7) undefined: total",
            "shop/b None panic: no config",
        ];
        assert_eq!(unloadable(log).into_iter().map(said).collect::<Vec<_>>(), expected);
    }
}
