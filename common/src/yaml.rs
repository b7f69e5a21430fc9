//! The only parser of the YAML that users write, with limits on a document's size.

use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed};

/// The largest document, in bytes. A suite of 100,000 tests with long names fits.
pub const MAX_BYTES: usize = 32 << 20;

/// How deep mappings and sequences may nest. A pod template needs about 15 levels.
pub const MAX_DEPTH: usize = 64;

/// The most parser events that all aliases together may expand to. Each key and each value is about
/// one event.
pub const MAX_ALIAS_EVENTS: usize = 300_000;

/// The most keys and values in a document.
pub const MAX_NODES: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the file is not UTF-8 text ({0}): save it as UTF-8")]
    Encoding(#[from] std::str::Utf8Error),
    /// Displays the line and column, and the text around them.
    #[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
    Invalid(Box<serde_saphyr::Error>),
}

/// Reads one YAML or JSON document. A byte-order mark and CRLF line ends make no difference.
pub fn parse<T: DeserializeOwned>(document: &[u8]) -> Result<T, Error> {
    parse_with(std::str::from_utf8(document)?, PhantomData)
}

/// Like [`parse`], but deserializes through a seed that has state.
pub fn parse_with<'de, S>(document: &'de str, seed: S) -> Result<S::Value, Error>
where
    S: DeserializeSeed<'de>,
{
    if document.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_ALIAS_EVENTS,
            max_merge_keys: MAX_ALIAS_EVENTS,
            // Thousands of tests may well share one anchor.
            enforce_alias_anchor_ratio: false,
        },
        // kubectl reads `defaultMode: 0644` as octal.
        legacy_octal_numbers: true,
    };
    options.alias_limits.max_total_replayed_events = MAX_ALIAS_EVENTS;
    serde_saphyr::with_deserializer_from_str_with_options(document, options, |it| {
        seed.deserialize(it)
    })
    .map_err(|error| Error::Invalid(Box::new(error)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refusal(document: impl AsRef<[u8]>) -> String {
        parse::<Value>(document.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn a_byte_order_mark_and_crlf_make_no_difference() {
        let parsed: Value =
            parse("\u{feff}a: |\r\n  x\r\n  y\r\n\r\nb: c \r\n".as_bytes()).unwrap();
        assert_eq!(parsed, json!({"a": "x\ny\n", "b": "c"}));
    }

    #[test]
    fn a_file_mode_is_octal() {
        assert_eq!(parse::<Value>(b"defaultMode: 0644").unwrap(), json!({"defaultMode": 420}));
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        let message = refusal("a: 1\nb: 2\na: 3\n");
        assert!(message.contains("line 3") && message.contains("duplicate"), "{message}");
    }

    #[test]
    fn utf16_is_refused_with_the_remedy() {
        assert!(refusal(b"\xff\xfea\0:\0").contains("save it as UTF-8"));
    }

    #[test]
    fn documents_past_a_limit_are_refused() {
        assert!(refusal(" ".repeat(MAX_BYTES + 1)).contains("32 MiB"));

        let deep = refusal(format!("{}{}", "[".repeat(65), "]".repeat(65)));
        assert!(deep.contains("too large or too complex"), "{deep}");

        let levels = (1..20).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
        let laughs = refusal(format!("a0: &a0 x\n{}", levels.collect::<String>()));
        assert!(laughs.contains("too large or too complex"), "{laughs}");
    }

    #[test]
    fn many_aliases_of_one_anchor_are_accepted() {
        let document = format!("- &slow {{timeout: 1h}}\n{}", "- *slow\n".repeat(2000));
        assert_eq!(parse::<Vec<Value>>(document.as_bytes()).unwrap().len(), 2001);
    }
}
