//! A project's files, and the formats that manifests come in.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use configparser::ini::Ini;
use regex::Regex;
use serde_json::Value;
use testjobs_common::yaml::MAX_DEPTH;

type Reader = Box<dyn Fn(&str) -> Result<String>>;

/// The files that a pod will have, by their paths from the top folder.
pub struct Project {
    paths: BTreeSet<String>,
    read: Reader,
    /// The nearest git tag, which stands in for the history that a pod lacks.
    pub latest_tag: Option<String>,
}

impl Project {
    pub fn new(
        paths: impl IntoIterator<Item = String>,
        read: impl Fn(&str) -> Result<String> + 'static,
    ) -> Self {
        Self { paths: paths.into_iter().collect(), read: Box::new(read), latest_tag: None }
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn has(&self, file: &str) -> bool {
        self.paths.contains(file.trim_start_matches("./"))
    }

    pub fn has_folder(&self, folder: &str) -> bool {
        let prefix = format!("{}/", folder.trim_start_matches("./").trim_end_matches('/'));
        self.paths.range(prefix.clone()..).next().is_some_and(|it| it.starts_with(&prefix))
    }

    /// The files that a shell would put in place of `glob`.
    pub fn matching(&self, glob: &str) -> impl Iterator<Item = &str> + use<'_> {
        let pattern = Regex::new(&format!("^{}$", glob_pattern(glob))).ok();
        self.paths().filter(move |path| pattern.as_ref().is_some_and(|it| it.is_match(path)))
    }

    /// A file's text with Unix line ends, or nothing if the project has no such file.
    pub fn text(&self, file: &str) -> Result<Option<String>> {
        self.has(file)
            .then(|| Ok((self.read)(file)?.replace("\r\n", "\n").replace('\r', "\n")))
            .transpose()
    }

    /// A JSON file's content, which is null if the project has no such file.
    pub fn json(&self, file: &str) -> Result<Value> {
        self.tree(file, "JSON", |text| serde_json::from_str(text).map_err(|it| it.to_string()))
    }

    /// A TOML file's content, which is null if the project has no such file.
    pub fn toml(&self, file: &str) -> Result<Value> {
        self.tree(file, "TOML", |text| {
            toml::from_str(text).map_err(|error| {
                // The library's own message quotes the whole line, which may be megabytes long.
                let before = error.span().and_then(|span| text.get(..span.start));
                let line = before.unwrap_or_default().matches('\n').count() + 1;
                format!("{} at line {line}", error.message().trim())
            })
        })
    }

    fn tree(
        &self,
        file: &str,
        format: &str,
        parse: impl Fn(&str) -> Result<Value, String>,
    ) -> Result<Value> {
        let Some(text) = self.text(file)? else { return Ok(Value::Null) };
        let too_deep = || anyhow!("{file} is nested deeper than the limit of {MAX_DEPTH} levels");
        match parse(&text) {
            Ok(tree) if depth(&tree) > MAX_DEPTH => Err(too_deep()),
            Ok(tree) => {
                ensure!(tree.is_object(), "{file} must hold a {format} object");
                Ok(tree)
            }
            // Both parsers have a limit of their own, a little above ours.
            Err(cause) if cause.contains("recurs") => Err(too_deep()),
            Err(cause) => Err(anyhow!("{file} is not valid {format}: {cause}")),
        }
    }

    /// An INI file as Python reads it, which is empty if the project has no such file.
    pub fn ini(&self, file: &str) -> Result<Ini> {
        let mut ini = Ini::new_cs();
        ini.set_multiline(true);
        // A semicolon starts a requirement's marker, and not a comment.
        ini.set_inline_comment_symbols(Some(&[]));
        // The parser would take a value's line that starts with a bracket for a section.
        let text = self.text(file)?.unwrap_or_default();
        let text = pattern(r"(?m)^([ \t]+)\[").replace_all(&text, "$1\\[").into_owned();
        ini.read(text).map_err(|cause| anyhow!("{file} is not a valid INI file: {cause}"))?;
        Ok(ini)
    }
}

fn depth(tree: &Value) -> usize {
    match tree {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The fields of a value, which has none unless it is an object.
pub fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

/// The strings in a list, or the value itself if it is a string.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str)
}

/// Compiles a regular expression that is part of this program.
pub fn pattern(expression: &str) -> Regex {
    Regex::new(expression).expect("a valid regular expression")
}

/// What the first group of `expression` matches in `text`.
pub fn capture<'a>(expression: &str, text: &'a str) -> Option<&'a str> {
    Some(pattern(expression).captures(text)?.get(1)?.as_str())
}

/// A regular expression for a glob of `sh`, where no wildcard crosses a slash.
pub fn glob_pattern(glob: &str) -> String {
    regex::escape(glob.trim_start_matches("./")).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
}

/// The lines that have text, without their `#` comments.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
    code.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
