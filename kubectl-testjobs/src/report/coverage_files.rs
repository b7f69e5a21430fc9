//! The coverage reports in the results folder: unpacks them with the repository's paths, finds the
//! least covered files, and removes an earlier run's reports.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path};

use regex::bytes::{Captures, Regex};

use crate::framework::Merged;
use crate::journal::coverage_path;
use crate::model::FileCoverage;

/// Names the files that testjobs has written in a folder, which may hold the user's own files too.
const INDEX: &str = ".testjobs-files";

/// The report that every merge writes.
const LCOV: &str = "lcov.info";

/// The reports that other programs read, and that must therefore name files as the repository does.
const FOR_PROGRAMS: [&str; 4] = ["info", "lcov", "xml", "json"];

const LEAST_COVERED: usize = 5;

/// Whether `folder` holds the reports of a merge.
pub fn are_in(folder: &Path) -> bool {
    folder.join(INDEX).is_file() && folder.join(LCOV).is_file()
}

/// Unpacks the output of [`Merged::send`], and the merge's `log`, into `folder`.
pub fn unpack(sent: impl Read, merged: &Merged, log: &[u8], folder: &Path) -> io::Result<()> {
    remove_indexed(folder);
    fs::create_dir_all(folder)?;
    let mut index = File::create(folder.join(INDEX))?;
    let mut create = |path: &Path| {
        writeln!(index, "{}", path.display())?;
        fs::create_dir_all(folder.join(path.parent().unwrap_or(path)))?;
        File::create(folder.join(path)).map(BufWriter::new)
    };
    create(Path::new("merge.log"))?.write_all(log)?;
    let (mut sent, paths) = (BufReader::new(sent), Paths::of(merged));
    let damaged = || io::Error::other("the download is damaged");
    loop {
        let mut header = String::new();
        sent.by_ref().take(8 << 10).read_line(&mut header)?;
        if header == "end\n" {
            return Ok(());
        }
        let (size, path) = header.trim_end_matches('\n').split_once(' ').ok_or_else(damaged)?;
        let path = Some(Path::new(path)).filter(|it| is_inside(it) && !it.ends_with(INDEX));
        let (size, path) = size.parse().ok().zip(path).ok_or_else(damaged)?;
        let (mut content, mut out) = (sent.by_ref().take(size), create(path)?);
        if path.extension().is_some_and(|it| FOR_PROGRAMS.iter().any(|known| it == *known)) {
            paths.copy(&mut content, &mut out)?;
        } else {
            io::copy(&mut content, &mut out)?;
        }
        out.flush()?;
    }
}

/// The paths come from the pod, where the project's code runs.
fn is_inside(path: &Path) -> bool {
    path.components().all(|it| matches!(it, Component::Normal(_)))
}

/// Replaces the beginnings of the pod's paths with the repository's.
struct Paths {
    replacements: Vec<(String, String)>,
    pattern: Option<Regex>,
}

impl Paths {
    fn of(Merged { root, copies, .. }: &Merged) -> Self {
        let mut replacements = copies.clone();
        if root.len() > 1 {
            replacements
                .extend([(format!("{root}/"), String::new()), (format!("{root}<"), ".<".into())]);
        }
        let choices: Vec<String> = replacements.iter().map(|it| regex::escape(&it.0)).collect();
        // A path begins an lcov line, a JSON string, or an XML attribute or element.
        let pattern = Regex::new(&format!(r#"(^SF:|"|>)({})"#, choices.join("|")));
        Self { pattern: pattern.ok().filter(|_| !choices.is_empty()), replacements }
    }

    /// A JSON report can be one line, so the text is read in pieces that end where no path does.
    fn copy(&self, text: &mut impl BufRead, out: &mut impl Write) -> io::Result<()> {
        let Some(pattern) = &self.pattern else { return io::copy(text, out).map(drop) };
        let replace = |found: &Captures<'_>| {
            let own = self.replacements.iter().find(|it| it.0.as_bytes() == &found[2]);
            [&found[1], own.map_or("", |it| &it.1).as_bytes()].concat()
        };
        let mut piece = Vec::new();
        while text.by_ref().take(1 << 20).read_until(b'\n', &mut piece)? > 0 {
            if !piece.ends_with(b"\n") {
                text.read_until(b'}', &mut piece)?;
            }
            out.write_all(&pattern.replace_all(&piece, replace))?;
            piece.clear();
        }
        Ok(())
    }
}

/// The files of the reports in `folder` that have the lowest share of lines covered.
pub fn least_covered(folder: &Path) -> io::Result<Vec<FileCoverage>> {
    let (mut least, mut file) = (Vec::<FileCoverage>::new(), FileCoverage::default());
    for line in BufReader::new(File::open(folder.join(LCOV))?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        match line.split_once(':') {
            Some(("SF", name)) => {
                file = FileCoverage { file: name.into(), ..FileCoverage::default() }
            }
            Some(("DA", counts)) => {
                file.lines += 1;
                file.covered += u32::from(counts.split(',').nth(1) != Some("0"));
            }
            None if file.covered < file.lines => {
                least.push(std::mem::take(&mut file));
                least.sort_by(|a, b| {
                    a.percent().total_cmp(&b.percent()).then(b.lines.cmp(&a.lines))
                });
                least.truncate(LEAST_COVERED);
            }
            _ => {}
        }
    }
    Ok(least)
}

/// Removes the reports of every part from a results folder.
pub fn remove(results: &Path) {
    let folder = results.join(coverage_path(None));
    for part in fs::read_dir(&folder).into_iter().flatten().flatten() {
        if remove_indexed(&part.path()) {
            _ = fs::remove_dir(&folder);
        }
    }
    remove_indexed(&folder);
}

/// Removes the files that the folder's index names, and the folders that this leaves empty. Returns
/// whether there was an index.
fn remove_indexed(folder: &Path) -> bool {
    let Ok(index) = fs::read_to_string(folder.join(INDEX)) else { return false };
    for path in index.lines().chain([INDEX]).map(Path::new).filter(|it| is_inside(it)) {
        _ = fs::remove_file(folder.join(path));
        _ = path.ancestors().skip(1).try_for_each(|above| fs::remove_dir(folder.join(above)));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack_files(files: &[(&str, &str)], folder: &Path) -> io::Result<()> {
        let mark = r#"[testjobs -] merged {"percent":1,"root":"/app","send":[],"copies":[["/app/.venv/shop/","src/shop/"]]}"#;
        let sent: Vec<_> =
            files.iter().map(|(path, text)| format!("{} {path}\n{text}", text.len())).collect();
        unpack(
            (sent.concat() + "end\n").as_bytes(),
            &Merged::in_log(&format!("{mark}\n")).unwrap(),
            b"",
            folder,
        )
    }

    #[test]
    fn reports_for_programs_get_the_paths_of_the_repository() {
        let folder = tempfile::tempdir().unwrap();
        let long = |root| format!(r#"{{"{root}a.js":{{"path":"{root}a.js"}}}},"#).repeat(50_000);
        let cases = [
            (
                "lcov.info",
                "SF:/app/a.js\nSF:/app/.venv/shop/b.py\nSF:/apple/c\n",
                "SF:a.js\nSF:src/shop/b.py\nSF:/apple/c\n",
            ),
            (
                "c.xml",
                r#"<source>/app</source><file path="/app/x/app/a"/>"#,
                r#"<source>.</source><file path="x/app/a"/>"#,
            ),
            ("c.json", &long("/app/"), &long("")),
            ("html/a b.html", r#"open("/app/data")"#, r#"open("/app/data")"#),
        ];
        unpack_files(&cases.map(|(path, text, _)| (path, text)), folder.path()).unwrap();
        for (path, _, expected) in cases {
            assert!(fs::read_to_string(folder.path().join(path)).unwrap() == expected, "{path}");
        }
    }

    #[test]
    fn a_report_stays_in_its_folder_and_only_reports_are_removed() {
        let results = tempfile::tempdir().unwrap();
        let folder = results.path().join("coverage");
        for path in ["../outside", "/tmp/outside", INDEX] {
            assert!(unpack_files(&[(path, "x")], &folder).is_err(), "{path}");
        }
        unpack_files(&[("lcov.info", ""), ("html/deep/a.html", "")], &folder).unwrap();
        unpack_files(&[("lcov.info", "")], &folder.join("part")).unwrap();
        fs::write(folder.join("mine"), "").unwrap();
        assert!(are_in(&folder));
        remove(results.path());
        let left: Vec<_> =
            fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name()).collect();
        assert_eq!(left, ["mine"]);
    }

    #[test]
    fn the_least_covered_files_come_first_and_the_larger_of_two_equals() {
        let folder = tempfile::tempdir().unwrap();
        let lcov = "SF:half\nDA:1,1,sum\nDA:2,0,sum\nend_of_record\nSF:all\nDA:1,10\nend_of_record\n\
            SF:small\nDA:1,0\nend_of_record\nSF:large\nDA:1,0\nDA:2,0\nLF:2\nend_of_record\n";
        fs::write(folder.path().join(LCOV), lcov).unwrap();
        let least = least_covered(folder.path()).unwrap();
        let least: Vec<_> = least.iter().map(|it| (&*it.file, it.covered, it.lines)).collect();
        assert_eq!(least, [("large", 0, 2), ("small", 0, 1), ("half", 1, 2)]);
    }
}
