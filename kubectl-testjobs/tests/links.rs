//! Checks the links between Markdown pages, and the pages of the manual that other files name.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Every text file that git does not ignore, with its content. Recorded logs are left out, since they
/// quote other projects' documentation.
fn text_files() -> Vec<(PathBuf, String)> {
    let mut walk = ignore::WalkBuilder::new(repository());
    walk.hidden(false).require_git(false);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "recorded");
    let paths = walk.build().map(|entry| entry.unwrap().into_path());
    paths.filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text))).collect()
}

/// The lines of a page that are outside code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut in_code = false;
    page.lines().filter(move |line| {
        in_code ^= line.trim_start().starts_with("```");
        !in_code
    })
}

/// The anchors that GitHub gives a page's headings. A repeated heading gets a number.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in prose(page).filter(|line| line.starts_with('#')) {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        let base = title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "");
        let (mut anchor, mut repeats) = (base.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{base}-{repeats}");
        }
    }
    anchors
}

/// Whether `target`, as a link on the page at `origin`, leads to a file and to a heading in that file.
fn resolves(origin: &Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = if file.is_empty() { origin.into() } else { origin.with_file_name(file) };
    if anchor.is_empty() {
        path.exists()
    } else {
        fs::read_to_string(path).is_ok_and(|page| anchors(&page).contains(anchor))
    }
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r#"(?:\]\(|src=")([^)"\s]+)"#).unwrap();
    let (mut checked, mut broken) = (0, Vec::new());
    for (path, text) in text_files() {
        if path.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let links = prose(&text).flat_map(|line| link.captures_iter(line));
        for target in links.map(|found| found[1].to_owned()).filter(|it| !it.contains("://")) {
            checked += 1;
            if !resolves(&path, &target) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    assert!(checked > 0, "no link was found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn every_page_that_a_file_names_exists() {
    // A path that follows a slash is part of a URL or of a relative link.
    let mention = Regex::new(r"(?m)(?:^|[^/\w])(docs/[\w/-]+\.md(?:#[\w-]+)?)").unwrap();
    let readme = repository().join("README.md");
    let (mut checked, mut broken) = (0, Vec::new());
    for (path, text) in text_files() {
        for found in mention.captures_iter(&text) {
            checked += 1;
            if !resolves(&readme, &found[1]) {
                broken.push(format!("{}: {}", path.display(), &found[1]));
            }
        }
    }
    assert!(checked > 0, "no page is named");
    assert!(broken.is_empty(), "missing pages or headings:\n{}", broken.join("\n"));
}

#[test]
fn anchors_are_spelled_as_on_github() {
    let page =
        "# Other clients' Jobs\n```sh\n# a comment\n```\n## `junit.xml`\n## Logs\n### Logs\n";
    let expected = ["junitxml", "logs", "logs-1", "other-clients-jobs"];
    assert_eq!(anchors(page), expected.map(String::from).into());
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = repository().join("README.md");
    assert!(resolves(&readme, "#testjobs") && resolves(&readme, "examples"));
    assert!(!resolves(&readme, "#no-such-heading") && !resolves(&readme, "no-such-page.md"));
}
