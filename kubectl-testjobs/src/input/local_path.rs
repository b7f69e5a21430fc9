//! Translates a path that was typed in the current folder into the path that pods have for it.

use std::fs;
use std::path::Path;

/// The path relative to `source`, which is the pods' working directory, if `typed` leads from
/// `here` into `source`. Whatever follows the file or folder stays, such as `::test_b` or `/...`.
pub fn within_source(typed: &str, here: &Path, source: &Path) -> Option<String> {
    let (here, source) = (fs::canonicalize(here).ok()?, fs::canonicalize(source).ok()?);
    let end = existing_length(typed, &here)?;
    // A path that already fits the source is meant as the pods will read it.
    let fits_source = here == source || existing_length(typed, &source) > Some(end);
    if fits_source && Path::new(typed).is_relative() {
        return None;
    }
    let (path, rest) = typed.split_at(end);
    let real = fs::canonicalize(here.join(path)).ok()?;
    let names = real.strip_prefix(&source).ok()?.iter().map(|name| name.to_str());
    let inside = names.collect::<Option<Vec<_>>>()?.join("/");
    Some(format!("{}{rest}", if inside.is_empty() { "." } else { &inside }))
}

/// The length of the longest start of `typed` that names something in `folder`.
fn existing_length(typed: &str, folder: &Path) -> Option<usize> {
    let ends = typed.rmatch_indices(['/', ':', '[']).map(|(at, _)| at);
    let mut ends = [typed.len()].into_iter().chain(ends);
    ends.find(|&end| end > 0 && folder.join(&typed[..end]).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_leads_into_the_source_is_translated() {
        let root = tempfile::tempdir().unwrap();
        let (root, source) = (root.path(), root.path().join("api"));
        fs::create_dir_all(source.join("tests/tests")).unwrap();
        fs::create_dir(root.join("web")).unwrap();
        fs::write(source.join("tests/a.py"), "").unwrap();
        let absolute = format!("{}/tests/a.py", source.display());
        for (here, typed, expected) in [
            ("", "api/tests/a.py::test_b[x/y]", Some("tests/a.py::test_b[x/y]")),
            ("", "./api/...", Some("./...")),
            ("", "api/tests/**/*.js", Some("tests/**/*.js")),
            ("api/tests", "a.py:12", Some("tests/a.py:12")),
            ("api/tests", ".", Some("tests")),
            ("api/tests", "../tests/a.py[1:2]", Some("tests/a.py[1:2]")),
            ("api", &absolute, Some("tests/a.py")),
            ("api", "./tests", None),
            ("api/tests", "tests/a.py", None),
            ("", "tests/a.py", None),
            ("", "web", None),
            ("", "/only/in/the/image", None),
        ] {
            let found = within_source(typed, &root.join(here), &source);
            assert_eq!(found.as_deref(), expected, "{typed} in {here}");
        }
    }
}
