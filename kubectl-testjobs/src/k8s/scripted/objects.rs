//! The scripted server's store: versions, selectors, watches and owners.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::channel::mpsc;
use jiff::Timestamp;
use regex::Regex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::k8s::name_of;

/// A status code and its reason.
pub type Refusal = (u16, &'static str);

pub struct Objects {
    /// The objects, by kind and name.
    all: BTreeMap<(String, String), Value>,
    version: u64,
    /// The open watches, each with its kind and selector.
    watches: Vec<(String, String, mpsc::UnboundedSender<Value>)>,
    started: Instant,
    clock_readings: u64,
    /// The test of each pod that was ever created, in order.
    pub pods_made: Vec<String>,
}

impl Default for Objects {
    fn default() -> Self {
        Self {
            all: BTreeMap::new(),
            version: 0,
            watches: Vec::new(),
            started: Instant::now(),
            clock_readings: 0,
            pods_made: Vec::new(),
        }
    }
}

impl Objects {
    /// The current time. As with a real clock, no two readings are the same.
    pub fn now(&mut self) -> Timestamp {
        self.clock_readings += 1;
        let start = Timestamp::constant(1_800_000_000, 0);
        start + self.started.elapsed() + Duration::from_nanos(self.clock_readings)
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Value, Refusal> {
        self.all.get(&(kind.into(), name.into())).cloned().ok_or((404, "NotFound"))
    }

    pub fn matching(&self, kind: &str, selector: &str) -> Vec<Value> {
        let found = self.all.iter().filter(|(key, it)| key.0 == kind && selects(selector, it));
        found.map(|(_, object)| object.clone()).collect()
    }

    pub fn watch(&mut self, kind: &str, selector: &str) -> mpsc::UnboundedReceiver<Value> {
        let (sender, events) = mpsc::unbounded();
        for object in self.matching(kind, selector) {
            _ = sender.unbounded_send(json!({"type": "ADDED", "object": object}));
        }
        self.watches.push((kind.into(), selector.into(), sender));
        events
    }

    pub fn create(&mut self, kind: &str, mut object: Value) -> Result<Value, Refusal> {
        if self.get(kind, name_of(&object)).is_ok() {
            return Err((409, "AlreadyExists"));
        }
        let metadata = json!({
            "uid": format!("{:08}-uid", self.version),
            "namespace": "default",
            "creationTimestamp": self.now(),
        });
        json_patch::merge(&mut object["metadata"], &metadata);
        Ok(self.store(kind, "ADDED", object))
    }

    pub fn update(&mut self, kind: &str, object: Value) -> Result<Value, Refusal> {
        let old = self.get(kind, name_of(&object))?;
        let version = &object["metadata"]["resourceVersion"];
        if !version.is_null() && *version != old["metadata"]["resourceVersion"] {
            return Err((409, "Conflict"));
        }
        Ok(self.store(kind, "MODIFIED", object))
    }

    pub fn patch(&mut self, kind: &str, name: &str, patch: &Value) -> Result<Value, Refusal> {
        let mut object = self.get(kind, name)?;
        json_patch::merge(&mut object, patch);
        self.update(kind, object)
    }

    /// Deletes an object, and at once deletes the objects that it owns.
    pub fn delete(&mut self, kind: &str, name: &str) -> Result<Value, Refusal> {
        let object = self.store(kind, "DELETED", self.get(kind, name)?);
        self.all.remove(&(kind.into(), name.into()));
        for ((kind, name), other) in self.all.clone() {
            let owner = &other["metadata"]["ownerReferences"][0]["uid"];
            if !owner.is_null() && *owner == object["metadata"]["uid"] {
                _ = self.delete(&kind, &name);
            }
        }
        Ok(object)
    }

    fn store(&mut self, kind: &str, event: &str, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        for (watched, selector, sender) in &self.watches {
            if watched == kind && selects(selector, &object) {
                _ = sender.unbounded_send(json!({"type": event, "object": object}));
            }
        }
        self.all.insert((kind.into(), name_of(&object).into()), object.clone());
        object
    }
}

/// Whether a label selector matches. Supports `key`, `!key`, `key=value` and `key in (a,b)`.
fn selects(selector: &str, object: &Value) -> bool {
    static TERM: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"(!?)([^,= ]+)(?:=([^,]*)| in \((.*?)\))?").unwrap()
    });
    TERM.captures_iter(selector).all(|term| {
        let label = object["metadata"]["labels"][&term[2]].as_str();
        match term.get(3).or(term.get(4)) {
            Some(values) => values.as_str().split(',').any(|value| Some(value) == label),
            None => label.is_some() == term[1].is_empty(),
        }
    })
}
