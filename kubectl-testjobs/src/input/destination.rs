//! Finds the results folder that the user asked for, even when the rest of the input is invalid.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{InputArgs, default_suite, file};

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Destination {
    pub results_dir: Option<PathBuf>,
    pub run_id: Option<String>,
}

impl InputArgs {
    pub fn destination(&self) -> Destination {
        let run_id = self.options.run_id.as_ref().map(ToString::to_string);
        let given = Destination { results_dir: self.options.results_dir.clone(), run_id };
        let default =
            self.filename.is_empty().then(|| default_suite::guess(Path::new(""), &self.options));
        self.filename
            .iter()
            .chain(&default.flatten())
            .fold(given, |meant, suite| meant.over_suite(suite))
    }
}

impl Destination {
    /// Fills unset fields from the suite file at `path`. A pipe is skipped, since it can be read
    /// only once.
    pub fn over_suite(self, path: &Path) -> Self {
        if file::is_stdin(path) || !path.is_file() {
            return self;
        }
        let mut suite = Self::in_suite(&file::read(path).unwrap_or_default());
        suite.results_dir = suite.results_dir.map(|dir| path.with_file_name("").join(dir));
        self.or(suite)
    }

    /// If the file as a whole is not valid YAML, the two lines of interest are parsed on their own.
    fn in_suite(text: &str) -> Self {
        serde_saphyr::from_str(text).unwrap_or_else(|_| {
            text.lines()
                .filter(|line| line.starts_with("resultsDir:") || line.starts_with("runId:"))
                .filter_map(|line| serde_saphyr::from_str(line).ok())
                .fold(Self::default(), Self::or)
        })
    }

    fn or(self, other: Self) -> Self {
        Self {
            results_dir: self.results_dir.or(other.results_dir),
            run_id: self.run_id.or(other.run_id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_suite_still_names_its_folder() {
        let expected = Destination { results_dir: Some("out".into()), run_id: Some("ci".into()) };
        for text in [
            "resultsDir: out\nparalelism: 2\nrunId: ci",
            "tests: [a\nresultsDir: 'out' # here\nrunId: ci",
            r#"{"retries": "many", "resultsDir": "out", "runId": "ci"}"#,
        ] {
            assert_eq!(Destination::in_suite(text), expected, "{text}");
        }
    }
}
