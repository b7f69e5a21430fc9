//! Reports to GitHub Actions: the step's summary, and annotations on the lines of the first failures.

use std::env;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::failures::deciding_attempt;
use super::markdown;
use super::markup::printable;
use super::next_step::NextStep;
use crate::console::Console;
use crate::model::{Location, Run, TestResult, Verdict};

/// GitHub shows this many errors of one step, and this many characters of a title and a message.
const MOST_ANNOTATIONS: usize = 10;
const TITLE_CHARS: usize = 255;
const MESSAGE_CHARS: usize = 4096;

/// Go, GoogleTest and Rust tell only the place of a failed check, in their output.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([\w./-]+\.(?:go|rs|cc|cpp|cxx|c|h|hpp)):([1-9]\d*)").expect("a valid pattern")
});

/// `source` is the folder that the run has tested, if it has one.
pub fn report(console: &Console, run: &Run, source: Option<&Path>) {
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY")
        && let Err(error) = append_summary(Path::new(&path), run)
    {
        console.warn(format!("cannot write the step's summary: {error}"));
    }
    let workspace = env::var_os("GITHUB_WORKSPACE").and_then(|it| fs::canonicalize(it).ok());
    let here = env::current_dir().and_then(fs::canonicalize).ok();
    let folders = [source.map(Path::to_owned), here.clone(), workspace.clone()]
        .into_iter()
        .flatten()
        .collect();
    let repository = Repository { root: workspace.or(here).unwrap_or_default(), folders };
    console.annotate(&annotations(run, &repository));
}

/// The limit is for all that the step writes.
fn append_summary(path: &Path, run: &Run) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    let used = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
    file.write_all(markdown::summary(run, markdown::MAX_BYTES.saturating_sub(used)).as_bytes())
}

struct Repository {
    root: PathBuf,
    /// The folders that the pods' working directory may be a copy of, the likeliest first.
    folders: Vec<PathBuf>,
}

impl Repository {
    /// The path from the root to a file that a pod knows as `path`. Leading folders that the checkout
    /// lacks, such as those of an absolute path or a Go module, are dropped.
    fn find(&self, path: &str) -> Option<String> {
        let ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        let ends = [path].into_iter().chain(ends).filter(|it| !it.starts_with('/'));
        let found = ends
            .flat_map(|end| self.folders.iter().map(move |it| it.join(end)))
            .find(|it| it.is_file())?;
        Some(
            fs::canonicalize(found)
                .ok()?
                .strip_prefix(&self.root)
                .ok()?
                .to_str()?
                .replace('\\', "/"),
        )
    }

    fn place_of(
        &self,
        test: &TestResult,
        own: &Location,
        output: &str,
    ) -> Option<(String, Option<String>)> {
        if let Some(file) = &own.file {
            // A framework that tells no line may still have the file in a stack trace.
            let in_output = || {
                let lines = output.split(&format!("{file}:")).nth(1)?;
                lines
                    .split(|c: char| !c.is_ascii_digit())
                    .next()
                    .filter(|it| !it.is_empty())
                    .map(Into::into)
            };
            return Some((
                self.find(file).unwrap_or_else(|| file.clone()),
                own.line.map(|it| it.to_string()).or_else(in_output),
            ));
        }
        PLACE.captures_iter(output).map(|it| it.extract::<2>().1).find_map(|[file, line]| {
            let in_package =
                test.group.as_ref().and_then(|group| self.find(&format!("{group}/{file}")));
            Some((in_package.or_else(|| self.find(file))?, Some(line.into())))
        })
    }
}

fn annotations(run: &Run, repository: &Repository) -> String {
    let tests = run
        .tests
        .iter()
        .filter(|it| !it.quarantined && it.verdict.is_some_and(Verdict::is_failure));
    let of_tests = tests.flat_map(|test| of_test(run, &test, repository));
    let of_problems =
        run.problems.iter().map(|it| error(None, &format!("Job {}", it.job), &it.message));
    let of_coverage = run
        .coverage
        .iter()
        .filter_map(|it| Some(error(None, "Coverage", it.error.as_ref().or(it.message.as_ref())?)));
    of_tests.chain(of_problems).chain(of_coverage).take(MOST_ANNOTATIONS).collect()
}

/// An annotation for each failed case of a test, or else for the test.
fn of_test(run: &Run, test: &TestResult, repository: &Repository) -> Vec<String> {
    let output = deciding_attempt(test).and_then(|it| it.log_tail.as_deref()).unwrap_or_default();
    let next = NextStep::for_test(&run.id, test)
        .map(|it| format!("\n{}: {}", it.purpose, it.command))
        .unwrap_or_default();
    let annotate = |title: &str, location, message: Option<&str>| {
        let message = format!("{}{next}\n\n{output}", message.unwrap_or("failed"));
        error(repository.place_of(test, location, output), title, &message)
    };
    let cases = test
        .cases
        .iter()
        .filter(|it| it.verdict.is_failure() && !it.quarantined)
        .take(MOST_ANNOTATIONS);
    let mut all: Vec<_> =
        cases.map(|it| annotate(&it.name, &it.location, it.message.as_deref())).collect();
    if all.is_empty() {
        all.push(annotate(&test.title(), &test.location, test.message.as_deref()));
    }
    all
}

fn error(place: Option<(String, Option<String>)>, title: &str, message: &str) -> String {
    let data = |text: &str, most| {
        let text: String = printable(text.trim_end()).chars().take(most).collect();
        text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
    };
    let (file, line) = place.unzip();
    let properties = [("file", file), ("line", line.flatten()), ("title", Some(title.into()))];
    let property = |(name, value): (&str, Option<String>)| {
        let most = if name == "title" { TITLE_CHARS } else { usize::MAX };
        Some(format!("{name}={}", data(&value?, most).replace(':', "%3A").replace(',', "%2C")))
    };
    let properties: Vec<_> = properties.into_iter().filter_map(property).collect();
    format!("::error {}::{}\n", properties.join(","), data(message, MESSAGE_CHARS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::markup::sample_run;

    fn annotate(tests: Vec<TestResult>) -> String {
        let root = tempfile::tempdir().unwrap();
        let root = fs::canonicalize(root.path()).unwrap();
        fs::create_dir_all(root.join("shop/cart")).unwrap();
        for file in ["shop/cart/a,b.py", "shop/cart/cart_test.go"] {
            fs::write(root.join(file), "").unwrap();
        }
        let repository = Repository { folders: vec![root.join("shop")], root };
        annotations(&Run { tests: tests.into(), ..sample_run() }, &repository)
    }

    fn failure(name: &str, output: &str) -> TestResult {
        let mut test = TestResult {
            name: name.into(),
            message: Some("50%\r\n::stop".into()),
            ..sample_run().tests.at(1).into_owned()
        };
        test.attempts.iter_mut().for_each(|it| (it.log_tail, it.job) = (Some(output.into()), None));
        test
    }

    #[test]
    fn an_annotation_has_the_repositorys_path_and_its_text_stays_text() {
        let location =
            Location { file: Some("cart/a,b.py".into()), line: 7.try_into().ok(), junit: None };
        let python = TestResult { location, ..failure("a::b,c\n", "x") };
        let go = TestResult {
            group: Some("example.com/m/cart".into()),
            ..failure("TestA", "  cart_test.go:12: no")
        };
        assert_eq!(
            annotate(vec![python, go]),
            "::error file=shop/cart/a%2Cb.py,line=7,title=a%3A%3Ab%2Cc::50%25%0D%0A::stop%0A%0Ax\n\
             ::error file=shop/cart/cart_test.go,line=12,title=TestA::50%25%0D%0A::stop%0A%0A  cart_test.go:12: no\n"
        );
    }

    #[test]
    fn only_the_first_ten_of_ten_thousand_failures_are_annotated() {
        let text = annotate(
            (0..10_000).map(|it| failure(&format!("t{it}"), &"long ".repeat(1000))).collect(),
        );
        let lines: Vec<_> = text.lines().collect();
        assert!(lines.len() == 10 && lines[9].starts_with("::error title=t9::"));
        assert!(lines.iter().all(|it| it.len() < MESSAGE_CHARS + 50));
    }
}
