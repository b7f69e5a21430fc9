//! A relay on loopback between a client and the API server, which counts requests and injects
//! faults.
//!
//! Like `kubectl proxy`, the relay speaks plain HTTP and acts as the user that it was started for.
//! The relay does not support `exec`.

mod call;
mod serve;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use call::{Call, Verb};

use crate::{Api, Shell, runtime};

/// What the relay does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// The request is answered with this status, and never reaches the server.
    Refuse(u16),
    /// The request reaches the server, and then its connection is cut.
    LoseReply,
    /// The request gets no answer, and its connection stays open.
    Hang,
    /// A watch is accepted, and its first event is error 410, which is how the server says that a
    /// version is too old.
    Expire,
    /// The request gets the answer to the last similar request, however old, as if the server
    /// lagged.
    Stale,
    /// The Job that the request creates is suspended, as a queue's webhook would suspend it.
    Suspend,
}

/// What the relay does with a watch event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Once,
    Twice,
    Never,
}

type RequestRule = Box<dyn FnMut(&Call) -> Fate + Send>;
type EventRule = Box<dyn FnMut(&Value) -> Delivery + Send>;

struct State {
    upstream: kube::Client,
    requests: Mutex<RequestRule>,
    /// With `None`, events are not parsed at all.
    events: Mutex<Option<EventRule>>,
    calls: Mutex<Vec<(Call, Fate)>>,
    dropped_events: Mutex<usize>,
    last_lists: Mutex<BTreeMap<String, bytes::Bytes>>,
    silence: watch::Sender<()>,
    expiry: watch::Sender<()>,
}

/// The relay stops when this value is dropped.
pub struct Relay {
    state: Arc<State>,
    shell: Shell,
    server: JoinHandle<()>,
}

impl Relay {
    /// Relays for the user of `shell`, with no faults yet.
    pub fn start(shell: &Shell) -> Self {
        let state = Arc::new(State {
            upstream: Api::new(&shell.kubeconfig_path()).client(),
            requests: Mutex::new(Box::new(|_| Fate::Pass)),
            events: Mutex::default(),
            calls: Mutex::default(),
            dropped_events: Mutex::default(),
            last_lists: Mutex::default(),
            silence: watch::Sender::new(()),
            expiry: watch::Sender::new(()),
        });
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let shell = shell.with_kubeconfig(|config| {
            config["clusters"][0]["cluster"] = json!({"server": server});
            config["users"][0]["user"] = json!({});
        });
        Self { server: runtime().spawn(serve::accept(listener, state.clone())), state, shell }
    }

    /// The same user, through the relay.
    pub fn shell(&self) -> &Shell {
        &self.shell
    }

    /// From now on, `rule` decides on each request.
    pub fn on_request(&self, rule: impl FnMut(&Call) -> Fate + Send + 'static) {
        *self.state.requests.lock().unwrap() = Box::new(rule);
    }

    /// From now on, `rule` decides on each watch event: `{"type": .., "object": ..}`.
    pub fn on_event(&self, rule: impl FnMut(&Value) -> Delivery + Send + 'static) {
        *self.state.events.lock().unwrap() = Some(Box::new(rule));
    }

    /// Every connection that is open now stays open and never carries another byte. New connections
    /// work.
    pub fn silence_connections(&self) {
        self.state.silence.send_replace(());
    }

    /// Ends every open watch with error 410.
    pub fn expire_watches(&self) {
        self.state.expiry.send_replace(());
    }

    /// Every request so far, oldest first.
    pub fn calls(&self) -> Vec<(Call, Fate)> {
        self.state.calls.lock().unwrap().clone()
    }

    /// How many requests so far [are](Call::is) of this kind.
    pub fn count(&self, verb: Verb, resource: &str) -> usize {
        self.state.calls.lock().unwrap().iter().filter(|(call, _)| call.is(verb, resource)).count()
    }

    /// The number of requests so far, by verb and resource.
    pub fn counts(&self) -> BTreeMap<(Verb, String), usize> {
        let mut counts = BTreeMap::new();
        for (call, _) in self.calls() {
            *counts.entry((call.verb, call.resource)).or_default() += 1;
        }
        counts
    }

    /// How many requests have had this outcome.
    pub fn met(&self, fate: Fate) -> usize {
        self.state.calls.lock().unwrap().iter().filter(|(_, met)| *met == fate).count()
    }

    pub fn dropped_events(&self) -> usize {
        *self.state.dropped_events.lock().unwrap()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}
