//! What the arguments of `run PATH...` mean to each framework.

use regex::{Regex, RegexBuilder};

use crate::model::FrameworkConfig;

/// How a framework reads the arguments that are not options.
#[derive(Clone, Copy)]
pub struct PathSyntax {
    pub kind: PathKind,
    /// The options that take no value, with spaces between them. Any other option is taken to have
    /// a value, because mistaking a path for a value runs too many tests, and never too few.
    pub switches: &'static str,
    /// The options that take every word up to the next option.
    pub variadic: &'static str,
}

/// What a framework's arguments name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathKind {
    /// Files and folders, perhaps with a place in a file.
    Files,
    /// Files, folders and globs, which the framework adds to those of its configuration.
    AddedFiles,
    /// Regular expressions or plain text, to be found in the paths of files.
    Patterns,
    GoPackages,
    /// Text to be found in the names of Rust tests.
    RustNames,
}

impl PathSyntax {
    pub const fn new(kind: PathKind, switches: &'static str) -> Self {
        Self { kind, switches, variadic: "" }
    }

    /// Separates a listing's arguments into the paths, and the options with their values.
    pub fn split(&self, arguments: &[String]) -> (Vec<String>, Vec<String>) {
        let (mut paths, mut options) = (Vec::new(), Vec::new());
        let mut open: Option<&str> = None;
        for word in arguments {
            if word.starts_with('-') {
                open = self.takes_value(word).then_some(word);
                options.push(word.clone());
            } else if let Some(option) = open {
                open = self.variadic.split(' ').find(|it| *it == option);
                options.push(word.clone());
            } else {
                paths.push(word.clone());
            }
        }
        (paths, options)
    }

    fn takes_value(&self, option: &str) -> bool {
        let is_switch = |word: &str| self.switches.split(' ').any(|it| it == word);
        if option.contains('=') || option.starts_with("--no-") || is_switch(option) {
            return false;
        }
        // Go's long options have one dash, like other frameworks' short ones.
        if option.starts_with("--") || self.kind == PathKind::GoPackages {
            return true;
        }
        // In `-xvk` only the last letter can still lack its value, and `-kslow` has its value.
        let mut letters = option[1..].chars().skip_while(|it| is_switch(&format!("-{it}")));
        letters.next().is_some() && letters.next().is_none()
    }
}

impl PathKind {
    /// Refuses a file's path where the framework could not run that file's tests.
    pub fn check(self, word: &str) -> Result<(), String> {
        let extension = word.rsplit_once('.').map(|(_, it)| it);
        match self {
            // An import path may end in `.go` too.
            Self::GoPackages if word.ends_with("_test.go") => Err(format!(
                "Go tests are chosen by package, and {word} is a file: give its folder, as in \
                 ./cart, and choose tests in it with --filter"
            )),
            Self::RustNames if extension == Some("rs") || word.contains('/') => Err(format!(
                "Rust tests are chosen by name, and {word} is a path: give a part of their names, \
                 as in cart::total"
            )),
            _ => Ok(()),
        }
    }
}

impl FrameworkConfig {
    /// How the framework reads paths. The error says how else to choose its tests.
    pub fn path_syntax(&self) -> Result<PathSyntax, String> {
        self.capabilities().paths.map_err(|remedy| {
            let prebuilt = if self.binaries.is_empty() { "" } else { " with --binary" };
            format!("{}{prebuilt} does not choose tests by path: {remedy}", self.name)
        })
    }

    /// Patterns of which every test that `paths` choose matches one, if the listing may hold more
    /// than those tests. A script such as `npm test` may pass paths of its own to the framework,
    /// and Mocha always adds those of its configuration.
    pub fn narrowing(&self, base: &[String], paths: &[String]) -> Option<Vec<Regex>> {
        let is_wrapped = base.first().is_some_and(|it| !it.starts_with('-') && *it != self.name);
        // With this option of Jest, the paths are those of the code under test.
        let mut words = self.list_args.iter().chain(base);
        let names_tests = !words.any(|it| it == "--findRelatedTests");
        let pattern = match self.path_syntax().ok()?.kind {
            PathKind::AddedFiles => file_pattern,
            PathKind::Patterns if is_wrapped && names_tests => text_pattern,
            _ => return None,
        };
        let compile = |path: &String| {
            // Tests are named by plain relative paths, which any other form would not match.
            let path = path.trim_start_matches("./");
            let is_plain =
                !path.starts_with('/') && !path.split('/').any(|it| it == "." || it == "..");
            RegexBuilder::new(&pattern(Some(path).filter(|_| is_plain)?)?).build().ok()
        };
        paths.iter().map(compile).collect()
    }
}

/// Matches a file with or without its extension, the files in a folder, or those of a simple glob.
fn file_pattern(path: &str) -> Option<String> {
    if path.is_empty() || path.contains(['{', '[', '(', '\\', '!']) {
        return None;
    }
    let glob = regex::escape(path.trim_end_matches('/')).replace(r"\*\*/", "(.*/)?");
    let glob = glob.replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\?", "[^/]");
    Some(format!(r"^{glob}($|/|\.\w+$)"))
}

/// Matches the text either as it is or as a regular expression, without a line and column.
fn text_pattern(path: &str) -> Option<String> {
    let is_position = |c: char| c == ':' || c.is_ascii_digit();
    let position = path.find(':').filter(|&at| path[at..].chars().all(is_position));
    let path = &path[..position.unwrap_or(path.len())];
    // A framework anchors patterns to the absolute path, which is not a test's name.
    (!path.contains(['^', '$'])).then(|| format!("(?i){}|{path}", regex::escape(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn an_options_value_is_not_taken_for_a_path() {
        for (framework, arguments, paths) in [
            ("pytest", "tests -m 'not slow' --ignore tests/old api", "tests api"),
            ("pytest", "-xv a -xk slow -mslow b --deselect=c d --no-header e", "a b d e"),
            ("pytest", "--pyargs shop --of-a-plugin value", "shop"),
            ("go", "-tags db -race ./cart/... -short ./stock", "./cart/... ./stock"),
            ("jest", "src --selectProjects unit api --ci lib", "src lib"),
            ("playwright", "e2e --project a b --grep @fast smoke", "e2e smoke"),
            ("mocha", "--recursive test --file setup.js", "test"),
            ("rspec", "--tag slow spec/models", "spec/models"),
            ("nextest", "-E 'kind(lib)' --workspace cart", "cart"),
        ] {
            let syntax = FrameworkConfig::new(framework).path_syntax().unwrap();
            let (found, options) = syntax.split(&words(arguments));
            assert_eq!(found, words(paths), "{arguments}");
            assert_eq!(found.len() + options.len(), words(arguments).len());
        }
    }

    #[test]
    fn a_listing_is_narrowed_only_where_other_paths_may_have_been_added() {
        const LISTED: [&str; 4] = ["test/a.js", "test/ab.js", "test/deep/[id].js", "src/Cart.js"];
        for (framework, base, paths, kept) in [
            ("mocha", "", "./test/a.js", Some("test/a.js")),
            ("mocha", "", "test/a test/deep/", Some("test/a.js test/deep/[id].js")),
            ("mocha", "npm test", "**/a*.js", Some("test/a.js test/ab.js")),
            ("mocha", "", "test/{a,b}.js", None),
            ("mocha", "", ".", None),
            ("jest", "npm test", "cart deep/[id].js", Some("test/deep/[id].js src/Cart.js")),
            ("vitest", "yarn test", "test/a.js:12", Some("test/a.js")),
            ("jest", "npm test", "/app/test/a.js", None),
            ("jest", "--ci", "cart", None),
            ("pytest", "uv run pytest", "test", None),
        ] {
            let patterns = FrameworkConfig::new(framework).narrowing(&words(base), &words(paths));
            let keep = |patterns: Vec<Regex>| {
                let is_kept = |name: &&str| patterns.iter().any(|it| it.is_match(name));
                LISTED.into_iter().filter(is_kept).collect::<Vec<_>>().join(" ")
            };
            assert_eq!(patterns.map(keep).as_deref(), kept, "{framework} {paths}");
        }
    }
}
