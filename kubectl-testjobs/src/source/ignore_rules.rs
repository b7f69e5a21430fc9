//! Translates `.gitignore` files into patterns that a shell's `case` and Python's `fnmatch` both
//! understand, so that a pod can tell which of the image's files the project ignores.
//!
//! In those patterns `*` also matches `/`. So a rule has separate patterns for a file's path, for
//! its name, and for the paths that are too deep.

/// A path never matches this pattern.
const NO_PATH: &str = "/";

/// One pattern of a `.gitignore` file. Of the rules that match a path, the last one decides.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// `false` for a pattern that begins with `!`.
    ignores: bool,
    /// Matches the path from the top of the repository.
    path: String,
    /// Matches the last part of the path. For a folder, that part may end in `/`.
    name: String,
    too_deep: String,
}

impl Rule {
    /// The rule as the four lines that the scripts in a pod read.
    pub fn lines(&self) -> [&str; 4] {
        [if self.ignores { "ignore" } else { "include" }, &self.path, &self.name, &self.too_deep]
    }
}

/// The rules of a `.gitignore` file. `folder` is the path of the file's folder from the top of the
/// repository, and is empty or ends in `/`.
pub fn parse(folder: &str, text: &str) -> Vec<Rule> {
    let folder: String = folder.chars().map(literal).collect();
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.filter(|line| !line.starts_with('#')).flat_map(|line| rules(&folder, line)).collect()
}

fn rules(folder: &str, line: &str) -> Vec<Rule> {
    let line = if line.ends_with("\\ ") { line } else { line.trim_end_matches(' ') };
    let (ignores, line) = line.strip_prefix('!').map_or((true, line), |rest| (false, rest));
    let (line, slash) = line.strip_suffix('/').map_or((line, ""), |rest| (rest, "/"));
    let is_anchored = line.contains('/');
    let mut parts: Vec<&str> = line.split('/').filter(|part| !part.is_empty()).collect();
    let Some(last) = parts.last() else { return Vec::new() };
    let name = glob(last) + slash;
    if !is_anchored {
        parts.insert(0, "**");
    }
    let too_deep = if parts.contains(&"**") {
        NO_PATH.to_owned()
    } else {
        "*/".repeat(folder.matches('/').count() + parts.len()) + "*"
    };
    // `**/` stands for no folder or for any number of them. Only its first few uses are expanded
    // both ways, since each doubles the number of rules.
    let mut paths = vec![folder.to_owned()];
    for part in &parts[..parts.len() - 1] {
        let without = if *part == "**" && paths.len() < 8 { paths.clone() } else { Vec::new() };
        let with = paths.iter().map(|path| format!("{path}{}/", glob(part)));
        paths = with.chain(without).collect();
    }
    let rule = |path: String| Rule {
        ignores,
        path: path + name.trim_end_matches('/'),
        name: name.clone(),
        too_deep: too_deep.clone(),
    };
    paths.into_iter().map(rule).collect()
}

/// Rewrites git's escapes and negated classes, which the shell and Python spell differently.
fn glob(pattern: &str) -> String {
    let (mut glob, mut chars) = (String::new(), pattern.chars().peekable());
    while let Some(next) = chars.next() {
        match next {
            '\\' => glob.extend(chars.next().map(literal)),
            '[' if chars.next_if_eq(&'^').is_some() => glob += "[!",
            '*' if glob.ends_with('*') => {}
            _ => glob.push(next),
        }
    }
    glob
}

fn literal(character: char) -> String {
    match character {
        '*' | '?' | '[' => format!("[{character}]"),
        '\\' | '\n' => "?".into(),
        _ => character.into(),
    }
}
