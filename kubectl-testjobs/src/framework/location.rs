//! Where a test is in its project, and what its framework's own JUnit report calls it.

use crate::model::{Case, FrameworkConfig, JunitName, Location, Names, Origin, Test};

/// Separates the project, the file and the titles in a Playwright test's name.
const STEP: &str = " › ";

impl FrameworkConfig {
    /// `origin` is what the framework told when it ran the test.
    pub fn locate(&self, test: &Test, origin: &Origin) -> Location {
        let (selector, Names { file, title, .. }) = (test.selector(), origin.names());
        if test.load_error().is_some() {
            let is_file = selector.rsplit('/').next().is_some_and(|it| it.contains('.'));
            return Location {
                file: is_file.then(|| selector.into()),
                line: origin.line,
                junit: None,
            };
        }
        let named =
            |class: &str, name: &str| Some(JunitName { class: class.into(), name: name.into() });
        let (own_file, junit) = match self.name.as_str() {
            "pytest" => (selector.split("::").next(), Some(pytest(selector))),
            "jest" | "vitest" | "mocha" | "node" => (Some(selector), None),
            "playwright" => {
                let without_project =
                    selector.strip_prefix('[').and_then(|it| it.split_once(&format!("]{STEP}")));
                let own = without_project.map_or(selector, |(_, rest)| rest);
                let (file, titles) = own.split_once(STEP).unwrap_or((own, own));
                (Some(file), named(title.as_deref().unwrap_or(file), titles))
            }
            "rspec" => {
                let file = selector.rsplit_once('[').map_or(selector, |(file, _)| file);
                let class = file.strip_suffix(".rb").unwrap_or(file).replace('/', ".");
                (Some(file), named(&class, title.as_deref().unwrap_or(selector)))
            }
            "go" => (None, test.group.as_deref().and_then(|package| named(package, selector))),
            "gtest" => {
                (None, selector.split_once('.').and_then(|(suite, name)| named(suite, name)))
            }
            "libtest" => {
                let (module, name) = selector.rsplit_once("::").unwrap_or(("crate", selector));
                (None, named(module, name))
            }
            "nextest" => {
                (None, selector.split_once(' ').and_then(|(binary, name)| named(binary, name)))
            }
            "ctest" => (None, named(selector, selector)),
            _ => (None, None),
        };
        Location { file: file.or_else(|| own_file.map(Into::into)), line: origin.line, junit }
    }

    /// `test` is the location of the case's test.
    pub fn locate_case(&self, test: &Location, Case { name, origin, .. }: &Case) -> Location {
        let Names { file, class, title } = origin.names();
        let after =
            |class: &str, between| name.strip_prefix(class).and_then(|it| it.strip_prefix(between));
        let junit = match (self.name.as_str(), class) {
            // jest-junit joins the enclosing suites and the title with a space, also if there are none.
            ("jest", Some(_)) => Some((format!(" {name}"), format!(" {name}"))),
            ("jest", None) => Some((name.clone(), name.clone())),
            ("vitest", _) => test.file.clone().map(|file| (file, name.clone())),
            ("node", _) => name.rsplit(" > ").next().map(|own| ("test".into(), own.into())),
            ("mocha", Some(class)) => {
                Some((class.clone(), after(&class, " ").unwrap_or(name).into()))
            }
            (_, Some(class)) => {
                let own = title.or_else(|| after(&class, "::").map(Into::into));
                Some((class, own.unwrap_or_else(|| name.clone())))
            }
            (_, None) => None,
        };
        let junit = junit.map(|(class, name)| JunitName { class, name });
        Location { file: file.or_else(|| test.file.clone()), line: origin.line, junit }
    }
}

/// Parameters may contain any text, so they are set aside first.
fn pytest(id: &str) -> JunitName {
    let (names, parameters) = id
        .split_at(id.find("::").and_then(|at| Some(at + id[at..].find('[')?)).unwrap_or(id.len()));
    let (class, name) = names.rsplit_once("::").unwrap_or(("", names));
    let (file, classes) = class.split_at(class.find("::").unwrap_or(class.len()));
    let module = file.strip_suffix(".py").unwrap_or(file).replace('/', ".");
    JunitName { class: module + &classes.replace("::", "."), name: format!("{name}{parameters}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Verdict;

    fn said(Location { file, junit, .. }: Location) -> String {
        let JunitName { class, name } = junit.unwrap();
        format!("{}|{class}|{name}", file.unwrap_or_default())
    }

    #[test]
    fn a_test_has_its_file_and_its_frameworks_own_names() {
        for (framework, selector, expected) in [
            (
                "pytest",
                "t/test_a.py::A::B::test_c[x::y/z]",
                "t/test_a.py|t.test_a.A.B|test_c[x::y/z]",
            ),
            ("pytest", "c[1]/test_a.py::test_b", "c[1]/test_a.py|c[1].test_a|test_b"),
            (
                "playwright",
                "[web] › e2e/a.spec.ts › cart › adds",
                "e2e/a.spec.ts|e2e/a.spec.ts|cart › adds",
            ),
            ("rspec", "spec/a_spec.rb[1:2]", "spec/a_spec.rb|spec.a_spec|spec/a_spec.rb[1:2]"),
            ("go", "TestA", "|example.com/cart|TestA"),
            ("gtest", "All/Sizes.Fit/0", "|All/Sizes|Fit/0"),
            ("libtest", "cart::tests::total", "|cart::tests|total"),
            ("nextest", "shop::api cart::total", "|shop::api|cart::total"),
        ] {
            let test = Test { group: Some("example.com/cart".into()), ..Test::named(selector) };
            assert_eq!(
                said(FrameworkConfig::new(framework).locate(&test, &Origin::default())),
                expected
            );
        }
    }

    #[test]
    fn a_case_has_its_tests_file_and_its_frameworks_own_names() {
        for (framework, name, class, expected) in [
            ("jest", "cart adds", None, "a.js|cart adds|cart adds"),
            ("jest", "adds", Some(""), "a.js| adds| adds"),
            ("vitest", "cart > adds", None, "a.js|a.js|cart > adds"),
            ("mocha", "my cart adds it", Some("my cart"), "a.js|my cart|adds it"),
            ("node", "cart > adds", None, "a.js|test|adds"),
            ("junit", "shop.CartTest::adds()", Some("shop.CartTest"), "a.js|shop.CartTest|adds()"),
        ] {
            let origin =
                Origin::new(None, Names { class: class.map(Into::into), ..Names::default() });
            let (case, file) =
                (Case { origin, ..Case::new(name, Verdict::Passed) }, Some("a.js".into()));
            let test = Location { file, ..Location::default() };
            assert_eq!(said(FrameworkConfig::new(framework).locate_case(&test, &case)), expected);
        }
    }
}
