//! Reads a Kubernetes manifest into JSON, so that fields unknown to the plugin pass through.

use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// A manifest as JSON. Where the API expects text, as in `value: 5432` or `args: [sleep, 1.50]`, an
/// unquoted number or boolean is read as text with its original spelling. Null fields are dropped,
/// as the API server would drop them.
#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Place { parent: "", key: "", item: false }).map(Self)
    }
}

/// A value's position in a manifest: the last two keys of its path, and whether the value is an
/// item of the list under those keys.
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

/// Defines the visitor's methods for scalars, which keep their type.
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
                // `emptyDir:` with no value is common. An empty directory is the server's default
                // volume, so dropping the field changes nothing.
                Value::Null => {}
                value => _ = fields.insert(key, value),
            }
        }
        Ok(fields.into())
    }
}
