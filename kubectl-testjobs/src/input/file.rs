//! Opens the files that the user names. The name `-` means standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use testjobs_common::yaml::MAX_BYTES;

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The file's name for messages.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Opens the file, decoded to UTF-8 and without a byte-order mark.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let bytes: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", name(path)))?;
    let name = name(path);
    ensure!(bytes.len() <= MAX_BYTES, "{name} is over the limit of {} MiB", MAX_BYTES >> 20);
    String::from_utf8(bytes).with_context(|| format!("{name} must be saved as UTF-8"))
}
