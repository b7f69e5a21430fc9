//! Names that are safe as object names, label values and file names, whatever text they come from.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The greatest length of a Job's name or a label's value.
pub const MAX_NAME: usize = 63;

/// Leaves room in [`MAX_NAME`] for a slug and a hash.
const MAX_RUN_ID: usize = 40;

/// Twelve hexadecimal digits are 48 bits. That is enough for a million Jobs in one run, since two
/// names collide only if their slugs are equal too.
const HASH_LENGTH: usize = 12;

/// A run's id: a DNS label of at most 40 characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a valid run id: use 1 to {MAX_RUN_ID} lower-case letters, digits and '-', \
     starting and ending with a letter or digit"
)]
pub struct InvalidRunId(String);

impl RunId {
    /// An id such as `shop-7k2xq`: a slug of `stem`, and five characters drawn from `entropy`.
    pub fn generate(stem: &str, mut entropy: u64) -> Self {
        // The alphabet has no vowels, so that an id cannot spell a word.
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut id = slug(stem, 20);
        id.push_str(if id.is_empty() { "run-" } else { "-" });
        for _ in 0..5 {
            let digit = usize::try_from(entropy % ALPHABET.len() as u64).unwrap_or_default();
            id.push(char::from(ALPHABET[digit]));
            entropy /= ALPHABET.len() as u64;
        }
        Self(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidRunId;

    fn try_from(id: String) -> Result<Self, InvalidRunId> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let valid = (1..=MAX_RUN_ID).contains(&id.len())
            && id.chars().all(allowed)
            && id.trim_matches('-') == id;
        if valid { Ok(Self(id)) } else { Err(InvalidRunId(id)) }
    }
}

impl FromStr for RunId {
    type Err = InvalidRunId;

    fn from_str(id: &str) -> Result<Self, InvalidRunId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The words of `text` in lower-case ASCII, joined by `-`, in at most `limit` bytes.
///
/// A text that is too long keeps its end, which is where the names of a suite's tests differ.
pub fn slug(text: &str, limit: usize) -> String {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined = words.join("-").to_ascii_lowercase();
    joined[joined.len().saturating_sub(limit)..].trim_start_matches('-').to_owned()
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Whether `name` is of the form that [`job_name`] gives to the Jobs of `run`.
pub fn is_job_of(run: &str, name: &str) -> bool {
    let is_hash =
        |hash: &str| hash.len() == HASH_LENGTH && hash.bytes().all(|b| b.is_ascii_hexdigit());
    let rest = name.strip_prefix(run).and_then(|rest| rest.strip_prefix('-'));
    rest.and_then(|rest| rest.rsplit('-').next()).is_some_and(is_hash)
}

/// A Job's name: the run, as much of the test's name as fits, and a hash of `identity`.
pub fn job_name(run: &RunId, test: &str, identity: &str) -> String {
    let hash = digest(identity.as_bytes());
    let words = slug(test, MAX_NAME - run.0.len() - HASH_LENGTH - 2);
    let parts = [run.as_str(), &words, &hash[..HASH_LENGTH]];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_job_name_shows_the_run_and_the_end_of_the_test_name() {
        let run = "shop-7k2xq".parse().unwrap();
        assert_eq!(
            job_name(&run, "tests/integration/payments/test_cart.py::test_checkout[€ 5]", "abc"),
            "shop-7k2xq-n-payments-test-cart-py-test-checkout-5-ba7816bf8f01"
        );
        assert_eq!(job_name(&run, "日本語", "abc"), "shop-7k2xq-ba7816bf8f01");
    }

    #[test]
    fn an_invalid_run_id_is_refused_with_the_rule() {
        for id in ["", "Upper", "a_b", "-a", "a-", "../x", &"a".repeat(41)] {
            let error = id.parse::<RunId>().unwrap_err().to_string();
            assert!(error.contains("1 to 40 lower-case letters"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn generated_ids_are_valid(stem: String, entropy: u64) {
            let id = RunId::generate(&stem, entropy);
            prop_assert_eq!(id.as_str().parse(), Ok(id));
        }

        #[test]
        fn job_names_are_dns_labels(run in "[a-z0-9]{1,40}", test in ".{0,300}") {
            let name = job_name(&run.parse().unwrap(), &test, &test);
            prop_assert!(name.len() <= MAX_NAME);
            prop_assert_eq!(slug(&name, MAX_NAME), name);
        }
    }
}
