//! A relay on loopback between a client and the API server, which counts requests and injects faults.
//!
//! Like `kubectl proxy` it speaks plain HTTP and acts as the user it was started for. It does not carry `exec`.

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

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// It is answered with this status, and never reaches the server.
    Refuse(u16),
    /// It reaches the server, and then its connection is cut.
    LoseReply,
    /// It gets no answer, and its connection stays open.
    Hang,
    /// A watch is accepted, and its first event is error 410: how the server itself says "too old".
    Expire,
    /// It gets the answer that the last request like it got, however old, as from a server that lags.
    Stale,
    /// The Job that it creates is suspended, as by the webhook of a queue.
    Suspend,
}

/// What becomes of a watch event.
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
    /// `None` spares parsing each event.
    events: Mutex<Option<EventRule>>,
    calls: Mutex<Vec<(Call, Fate)>>,
    dropped_events: Mutex<usize>,
    last_lists: Mutex<BTreeMap<String, bytes::Bytes>>,
    silence: watch::Sender<()>,
    expiry: watch::Sender<()>,
}

/// Stops when dropped.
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

    /// Every connection that is open now stays open and never carries another byte. New ones work.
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

    /// How many requests have met this fate.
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
