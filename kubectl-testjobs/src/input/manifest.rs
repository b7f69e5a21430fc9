//! A Kubernetes manifest as JSON, in which fields unknown to us pass through.

use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// Where the API wants text, as in `value: 5432` or `args: [sleep, 1.50]`, an unquoted number or
/// boolean is read as it is spelled. Null fields are dropped, as the API server would.
#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Place { parent: "", key: "", item: false }).map(Self)
    }
}

/// The last two keys on the way to a value, and whether it is an item of the list there.
#[derive(Clone, Copy)]
struct Place<'a> {
    parent: &'a str,
    key: &'a str,
    item: bool,
}

impl Place<'_> {
    fn holds_text(self) -> bool {
        if self.item {
            return matches!(
                (self.parent, self.key),
                ("containers" | "initContainers" | "exec", "command" | "args")
                    | ("matchExpressions", "values")
            );
        }
        matches!(
            (self.parent, self.key),
            ("labels" | "annotations" | "matchLabels" | "nodeSelector" | "requests" | "limits", _)
                | ("env" | "tolerations" | "httpHeaders" | "sysctls" | "options", "value" | "name")
                | ("secretKeyRef" | "configMapKeyRef" | "items", "key" | "name")
        )
    }
}

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.holds_text() {
            Option::<String>::deserialize(deserializer).map(Value::from)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

/// The visitor's methods for scalars, which stay what they are.
macro_rules! scalars {
    ($($method:ident($scalar:ty)),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Job or Pod manifest")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(Self { item: true, ..self })? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match map.next_value_seed(Place { parent: self.key, key: &key, item: false })? {
                // `emptyDir:` with nothing after it is common, and the server's default anyway.
                Value::Null => {}
                value => _ = fields.insert(key, value),
            }
        }
        Ok(fields.into())
    }
}
