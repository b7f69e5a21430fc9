//! Refuses a test's path that is given in place of the command.

use std::fs::{self, Metadata};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::model::Part;

/// A word with no slash is looked up on `PATH`, so a folder of its name proves nothing: a project
/// may have the folder `go` and run `go test`. No framework is started by a program of these names.
const TEST_FOLDERS: [&str; 9] =
    ["test", "tests", "testing", "__tests__", "spec", "specs", "e2e", "integration", "src"];

/// Fails if the first word of a framework's command is a folder or a test file in `source`.
pub fn refuse(part: &Part, source: &Path) -> Result<()> {
    let lists_tests =
        part.framework.as_ref().is_some_and(|it| !it.is_own() && it.binaries.is_empty());
    let Some(word) = part.command.first().filter(|_| lists_tests) else { return Ok(()) };
    ensure!(
        !is_test_path(word, source),
        "{word} is not a program. The words after -- are the command to run. To run the tests in a \
         file or folder, give {word} before the -- instead"
    );
    Ok(())
}

fn is_test_path(word: &str, source: &Path) -> bool {
    let path = word.split_once("::").map_or(word, |(file, _)| file);
    // An absolute path names a file of the image.
    let found = fs::metadata(source.join(path)).ok().filter(|_| !path.starts_with('/'));
    found.is_some_and(|found| {
        let is_no_program_name = path.contains(['/', '.']) || TEST_FOLDERS.contains(&path);
        is_no_program_name && (found.is_dir() || !is_executable(&found))
    })
}

#[cfg(unix)]
fn is_executable(file: &Metadata) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o111 != 0
}

/// Without Unix modes, `--source` sends every file as executable.
#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    true
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_word_that_cannot_be_a_program_is_a_test_path() {
        let source = tempfile::tempdir().unwrap();
        let source = source.path();
        for folder in ["tests", "go"] {
            fs::create_dir(source.join(folder)).unwrap();
        }
        for (file, mode) in [("tests/test_a.py", 0o644), ("run.sh", 0o755)] {
            fs::write(source.join(file), "").unwrap();
            fs::set_permissions(source.join(file), fs::Permissions::from_mode(mode)).unwrap();
        }
        for word in ["tests", "./go", ".", "tests/test_a.py", "tests/test_a.py::test_b"] {
            assert!(is_test_path(word, source), "{word}");
        }
        for word in ["go", "pytest", "./run.sh", ".venv/bin/pytest", source.to_str().unwrap()] {
            assert!(!is_test_path(word, source), "{word}");
        }
    }
}
