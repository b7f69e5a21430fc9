//! The variables of `--env`. A plan names them, and the run's Secrets hold their values.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::source::CHUNK;

/// The limit on the total size of one run's values.
const MAX_MIB: usize = 16;

/// The bytes that a value's key adds to its Secret, with room for the metadata that the server
/// keeps for that key.
const KEY_BYTES: usize = 64;

/// Environment variables, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Env(pub BTreeMap<String, EnvValue>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvValue {
    /// The value itself. Input has this form until it is packed, and so do records before version
    /// 3.
    Plain(String),
    /// The position of a Secret in [`EnvSecrets`], and of the value in that Secret.
    Secret { secret: usize, key: usize },
}

/// The Secrets that hold a run's values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnvSecrets {
    pub count: usize,
    /// The values in each Secret. `None` in a plan that was read from a record.
    pub values: Option<Arc<[Vec<String>]>>,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvTooLarge {
    #[error("the value of the variable {0} is over the limit of {kib} KiB", kib = CHUNK >> 10)]
    Value(String),
    #[error("the values of --env are over the limit of {MAX_MIB} MiB in a run")]
    Total,
}

/// Moves values out of a plan, and packs them into as few Secrets as possible.
#[derive(Debug, Default)]
pub struct EnvPacker {
    secrets: Vec<Vec<String>>,
    bytes_in_last: usize,
    bytes: usize,
    /// Where each value was packed, by the variable's name and value. Two variables never share a
    /// key, because that would reveal that their values are equal.
    packed: HashMap<(String, String), EnvValue>,
}

impl Env {
    pub fn plain(values: BTreeMap<String, String>) -> Self {
        Self(values.into_iter().map(|(name, value)| (name, EnvValue::Plain(value))).collect())
    }
}

impl EnvSecrets {
    /// The variables with their values, if these Secrets have all the values.
    pub fn reveal(&self, env: &Env) -> Option<BTreeMap<String, String>> {
        let text = |value: &EnvValue| match value {
            EnvValue::Plain(text) => Some(text.clone()),
            EnvValue::Secret { secret, key } => {
                self.values.as_ref()?.get(*secret)?.get(*key).cloned()
            }
        };
        env.0.iter().map(|(name, value)| Some((name.clone(), text(value)?))).collect()
    }
}

impl EnvPacker {
    /// Replaces each plain value with its place in a Secret.
    pub fn pack(&mut self, env: &mut Env) -> Result<(), EnvTooLarge> {
        for (name, value) in &mut env.0 {
            if let EnvValue::Plain(text) = value {
                let variable = (name.clone(), std::mem::take(text));
                *value = match self.packed.get(&variable) {
                    Some(place) => place.clone(),
                    None => self.add(variable)?,
                };
            }
        }
        Ok(())
    }

    fn add(&mut self, (name, text): (String, String)) -> Result<EnvValue, EnvTooLarge> {
        let bytes = text.len() + KEY_BYTES;
        self.bytes += bytes;
        if text.len() > CHUNK {
            return Err(EnvTooLarge::Value(name));
        } else if self.bytes > MAX_MIB << 20 {
            return Err(EnvTooLarge::Total);
        }
        if self.secrets.is_empty() || self.bytes_in_last + bytes > CHUNK {
            self.secrets.push(Vec::new());
            self.bytes_in_last = 0;
        }
        self.bytes_in_last += bytes;
        let secret = self.secrets.len() - 1;
        let place = EnvValue::Secret { secret, key: self.secrets[secret].len() };
        self.secrets[secret].push(text.clone());
        self.packed.insert((name, text), place.clone());
        Ok(place)
    }

    pub fn finish(self) -> EnvSecrets {
        let count = self.secrets.len();
        EnvSecrets { count, values: (count > 0).then(|| self.secrets.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(count: usize, bytes: usize) -> BTreeMap<String, String> {
        (0..count).map(|number| (format!("V{number}"), "x".repeat(bytes))).collect()
    }

    #[test]
    fn values_that_outgrow_one_secret_continue_in_the_next_and_are_stored_once() {
        let (plain, mut packer) = (values(20, 100 << 10), EnvPacker::default());
        let (mut first, mut second) = (Env::plain(plain.clone()), Env::plain(plain.clone()));
        packer.pack(&mut first).unwrap();
        packer.pack(&mut second).unwrap();
        let secrets = packer.finish();

        assert_eq!((secrets.count, &first), (3, &second));
        assert_eq!(secrets.reveal(&first), Some(plain));
        assert!(secrets.values.unwrap().iter().all(|it| it.concat().len() <= CHUNK));
    }

    #[test]
    fn what_no_secret_can_hold_is_refused() {
        let refusal = |values| EnvPacker::default().pack(&mut Env::plain(values)).unwrap_err();
        assert!(refusal(values(1, CHUNK + 1)).to_string().contains("V0 is over the limit of 720"));
        assert!(refusal(values(25, CHUNK)).to_string().contains("limit of 16 MiB"));
    }
}
