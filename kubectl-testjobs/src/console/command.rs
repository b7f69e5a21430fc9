//! Spells out commands of this plugin, so that they work when they are pasted into a shell.

use std::fmt::Write;
use std::sync::OnceLock;

/// The flags with which the user chose a cluster and a namespace. A process has one such choice.
static CONNECTION: OnceLock<Vec<String>> = OnceLock::new();

pub fn remember_connection(flags: Vec<String>) {
    _ = CONNECTION.set(flags);
}

/// `kubectl testjobs VERB ARGUMENTS`, for the cluster and the namespace that the user chose.
pub fn command(verb: &str, arguments: &[&str]) -> String {
    let connection = CONNECTION.get().into_iter().flatten().map(String::as_str);
    shell_text(
        ["kubectl", "testjobs", verb]
            .into_iter()
            .chain(connection)
            .chain(arguments.iter().copied()),
    )
}

/// Quotes words for a shell, on one line. Only a word with a control character needs more than POSIX.
pub fn shell_text<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%+,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) && !word.starts_with('=') {
        return word.into();
    }
    let mut quoted = String::from("'");
    for c in word.chars() {
        match c {
            '\'' => quoted.push_str(r"'\''"),
            // GitHub Actions would read `##[` as a command.
            '[' if quoted.ends_with("##") => quoted.push_str("''["),
            c if super::is_unprintable(c) => {
                quoted.push_str("'$'");
                c.to_string().bytes().for_each(|byte| _ = write!(quoted, r"\x{byte:02x}"));
                quoted.push_str("''");
            }
            c => quoted.push(c),
        }
    }
    quoted + "'"
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 30, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_shell_reads_back_the_same_words(words in prop::collection::vec(r"([ -~\n\t\x1bé\u202e]|##\[){0,12}", 1..20)) {
            let text = shell_text(words.iter().map(String::as_str));
            prop_assert!(!text.contains("##[") && !text.contains(super::super::is_unprintable));
            let output = Command::new("bash").args(["-c", &format!("printf '%s\\0' {text}")]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
        }
    }
}
