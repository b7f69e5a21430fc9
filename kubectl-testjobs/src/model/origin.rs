//! Where a test or a case is defined, and what its framework's own reports call it.

use std::num::NonZeroU32;

/// What a framework has told about a test beyond what the test's name shows. Nearly every test has
/// only a line, so the rest is boxed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub line: Option<NonZeroU32>,
    names: Option<Box<Names>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    /// The file, relative to the working directory.
    pub file: Option<String>,
    /// The class or the enclosing suites, which a case's name begins with.
    pub class: Option<String>,
    /// The description of a test whose name is only a position.
    pub title: Option<String>,
}

/// The `classname` and `name` of a `<testcase>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JunitName {
    pub class: String,
    pub name: String,
}

/// A test file that does not load. It stands in a plan as a test that has already failed.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadError {
    pub line: Option<NonZeroU32>,
    pub message: String,
    /// The framework's whole account of the error.
    pub details: String,
}

impl Origin {
    pub fn new(line: Option<NonZeroU32>, names: Names) -> Self {
        Self { line, names: Some(names).filter(|it| *it != Names::default()).map(Box::new) }
    }

    pub fn names(&self) -> Names {
        self.names.as_deref().cloned().unwrap_or_default()
    }
}
