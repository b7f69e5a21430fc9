//! The stored form of a plan's variables. Before version 3 a variable has its value, and from
//! version 3 a reference to a Secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Env(BTreeMap<String, Value>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Value {
    Plain(String),
    Secret { secret: usize, key: usize },
}

impl Env {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<model::Env> for Env {
    fn from(env: model::Env) -> Self {
        let stored = |value| match value {
            model::EnvValue::Plain(text) => Value::Plain(text),
            model::EnvValue::Secret { secret, key } => Value::Secret { secret, key },
        };
        Self(env.0.into_iter().map(|(name, value)| (name, stored(value))).collect())
    }
}

impl From<Env> for model::Env {
    fn from(env: Env) -> Self {
        let opened = |value| match value {
            Value::Plain(text) => model::EnvValue::Plain(text),
            Value::Secret { secret, key } => model::EnvValue::Secret { secret, key },
        };
        Self(env.0.into_iter().map(|(name, value)| (name, opened(value))).collect())
    }
}
