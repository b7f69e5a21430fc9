//! Helpers that the frameworks share for building commands and reading lists.

use serde::de::DeserializeOwned;

use super::Listed;

/// Why a listing that lacks its closing line cannot be trusted.
pub const LIST_HAS_NO_END: &str = "the output does not end as this framework's lists do. Check that \
     --framework matches the command, and that nothing exits early";

pub fn join(first: &[impl AsRef<str>], second: &[impl AsRef<str>]) -> Vec<String> {
    let words = first.iter().map(AsRef::as_ref).chain(second.iter().map(AsRef::as_ref));
    words.map(str::to_owned).collect()
}

/// Refuses a program that has any of these flags, with or without a value.
pub fn refuse_flags(program: &[String], flags: &[&str]) -> Result<(), String> {
    let mut names = program.iter().filter_map(|word| word.split('=').next());
    match names.find(|name| flags.contains(name)) {
        Some(flag) => Err(format!(
            "take {flag} out of the command: it would change which tests run or how they are \
             reported. To choose tests, use --filter, --skip or --list-arg"
        )),
        None => Ok(()),
    }
}

/// Refuses a list that has fewer or more tests than its framework counted.
pub(super) fn counted(listed: Vec<Listed>, count: Option<usize>) -> Result<Vec<Listed>, String> {
    match count {
        Some(count) if count == listed.len() => Ok(listed),
        Some(count) => Err(format!(
            "the list counts {count} tests and names {}, so lines were lost or added",
            listed.len()
        )),
        None => Err(LIST_HAS_NO_END.into()),
    }
}

/// Parses the JSON value that begins with `start`, in a log that also holds other text.
pub fn json_in<T: DeserializeOwned>(log: &str, start: &str) -> Result<T, String> {
    let start = log.find(start).ok_or("the output has no list in JSON")?;
    let mut json = serde_json::Deserializer::from_str(&log[start..]);
    T::deserialize(&mut json).map_err(|error| format!("the list's JSON is damaged: {error}"))
}

/// A regular expression that matches exactly these names.
pub fn exact_pattern(names: &[&str]) -> String {
    let names: Vec<_> = names.iter().map(|name| regex::escape(name)).collect();
    format!("^({})$", names.join("|"))
}
