//! Wraps a listing command so that its output carries a checksum. The image needs `sh`, `gzip` and
//! `base64`.

use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;

use crate::model::Plan;

const SCRIPT: &str = include_str!("pack.sh");
const PREFIX: &str = "testjobs-packed ";
const SUCCEEDED: &[u8] = b"testjobs-succeeded";

/// What a packed listing printed.
#[derive(Debug, PartialEq)]
pub struct Unpacked {
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, PartialEq)]
pub enum Flaw {
    /// A part of the log is missing.
    Damaged,
    /// The command failed, or printed more than the limit.
    Unusable,
}

pub fn wrap(listing: &Arc<Plan>) -> Arc<Plan> {
    let mut packed = listing.clone();
    let tests = Arc::make_mut(&mut packed).tests.iter_mut();
    for command in tests.filter_map(|test| test.overrides.as_mut()?.command.as_mut()) {
        command.splice(..0, ["sh", "-c", SCRIPT, "sh"].map(String::from));
    }
    packed
}

pub fn unpack(log: &str, most_bytes: u64) -> Result<Unpacked, Flaw> {
    let (mut began, mut encoded, mut stderr) = (false, String::new(), String::new());
    for line in log.split_inclusive('\n') {
        match line.strip_prefix(PREFIX).map(str::trim_end) {
            Some("") => began = true,
            Some(text) => encoded.push_str(text),
            None => stderr.push_str(line),
        }
    }
    let compressed = BASE64_STANDARD.decode(encoded).ok().filter(|_| began).ok_or(Flaw::Damaged)?;
    let mut stdout = Vec::new();
    let mut decoder = GzDecoder::new(&compressed[..]).take(most_bytes);
    decoder.read_to_end(&mut stdout).map_err(|_| Flaw::Damaged)?;
    let stdout = stdout.strip_suffix(SUCCEEDED).ok_or(Flaw::Unusable)?;
    Ok(Unpacked { stdout: String::from_utf8_lossy(stdout).into_owned(), stderr })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn log(command: &str) -> String {
        let output = Command::new("sh").args(["-c", SCRIPT, "sh", "sh", "-c", command]).output();
        let output = output.unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    #[test]
    fn stdout_is_restored_and_kept_apart_from_stderr() {
        let unpacked = Unpacked { stdout: "a *\nb".into(), stderr: "noise\n".into() };
        assert_eq!(unpack(&log(r"printf 'a *\nb'; echo noise >&2"), 99), Ok(unpacked));
    }

    #[test]
    fn the_loss_of_any_line_is_detected() {
        let log = log("seq 1000");
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        for lost in 0..lines.len() {
            let rest = [&lines[..lost], &lines[lost + 1..]].concat().concat();
            assert_eq!(unpack(&rest, 1 << 20), Err(Flaw::Damaged), "line {lost}");
        }
    }

    #[test]
    fn a_failed_command_or_too_much_output_is_unusable() {
        assert_eq!(unpack(&log("echo a; exit 1"), 99), Err(Flaw::Unusable));
        assert_eq!(unpack(&log("seq 1000"), 99), Err(Flaw::Unusable));
    }
}
