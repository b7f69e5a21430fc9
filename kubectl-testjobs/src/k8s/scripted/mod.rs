//! A fake API server that runs in the test's own process, on tokio's clock. A test scripts which
//! requests fail.
//!
//! The server stores objects with their versions, and gives each test Job one pod, which runs until
//! the test ends the pod. It has no defaults, admission, quotas, pagination or TTLs; tests of those
//! need the real cluster.

mod objects;
mod pods;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::objects::Objects;
use super::Cluster;
use super::client::Endpoint;
use crate::console::Console;

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;
type Script = Box<dyn FnMut(&Call) -> Fate + Send>;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// The resource's plural, or `log`.
    pub kind: String,
    pub name: String,
    pub is_watch: bool,
    selector: String,
    body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    Refuse(u16),
    /// The response is 429, with this many seconds in `Retry-After`.
    Throttle(u16),
    /// The request takes effect, and then the connection breaks.
    LoseReply,
    /// The request takes effect, and its response comes a second later.
    LateReply,
    Hang,
}

/// One client's connection to the server. Clones share the connection.
#[derive(Clone, Default)]
pub struct Api {
    objects: Arc<Mutex<Objects>>,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    script: Option<Script>,
    calls: Vec<(Call, Fate)>,
}

impl Api {
    /// A second client's connection to the same server, with its own script and log of calls.
    pub fn elsewhere(&self) -> Self {
        Self { objects: Arc::clone(&self.objects), line: Arc::default() }
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::at(self.clone(), Duration::from_secs(5), &Console::default()).unwrap()
    }

    pub fn on_request(&self, script: impl FnMut(&Call) -> Fate + Send + 'static) {
        self.line.lock().unwrap().script = Some(Box::new(script));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.line.lock().unwrap().calls.iter().map(|(call, _)| call.clone()).collect()
    }

    /// How many requests have had this outcome.
    pub fn met(&self, fate: Fate) -> usize {
        self.line.lock().unwrap().calls.iter().filter(|(_, met)| *met == fate).count()
    }

    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.method != Method::GET).collect()
    }

    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.objects().matching(kind, "")
    }

    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap()
    }

    async fn serve(self, request: Request<Body>) -> io::Result<Reply> {
        let call = Call::read(request).await;
        let fate = {
            let mut line = self.line.lock().unwrap();
            let fate = line.script.as_mut().map_or(Fate::Pass, |script| script(&call));
            line.calls.push((call.clone(), fate));
            fate
        };
        // Without this sleep, a loop of requests would keep the paused clock from advancing.
        sleep(Duration::from_millis(1)).await;
        match fate {
            Fate::Pass => Ok(self.answer(&call)),
            Fate::Refuse(code) => Ok(refusal((code, "Scripted"))),
            Fate::Throttle(seconds) => {
                let mut reply = refusal((429, "Scripted"));
                reply.headers_mut().insert(http::header::RETRY_AFTER, seconds.into());
                Ok(reply)
            }
            Fate::LoseReply => {
                self.answer(&call);
                Err(io::ErrorKind::ConnectionReset.into())
            }
            Fate::LateReply => {
                let reply = self.answer(&call);
                sleep(Duration::from_secs(1)).await;
                Ok(reply)
            }
            Fate::Hang => std::future::pending().await,
        }
    }

    fn answer(&self, call: &Call) -> Reply {
        let Call { kind, name, selector, body, .. } = call;
        let mut objects = self.objects();
        let result = match call.method {
            Method::GET if call.is_watch => {
                let frame = |event| Ok(Frame::data(Bytes::from(format!("{event}\n"))));
                let events = objects.watch(kind, selector).map(frame);
                return Response::new(StreamBody::new(events).boxed_unsync());
            }
            Method::GET if kind == "log" => {
                let log = objects.get("pods", name).map(|pod| reply(200, pods::log(&pod)));
                return log.unwrap_or_else(refusal);
            }
            Method::GET if name.is_empty() => {
                Ok(json!({"metadata": {}, "items": objects.matching(kind, selector)}))
            }
            Method::GET => objects.get(kind, name),
            Method::POST => objects.create(kind, body.clone()).inspect(|created| {
                if kind == "jobs" {
                    pods::start(&mut objects, created);
                }
            }),
            Method::PUT => objects.update(kind, body.clone()),
            Method::PATCH => objects.patch(kind, name, body).inspect(|_| {
                if body["spec"]["activeDeadlineSeconds"].is_number() {
                    pods::stop(&mut objects, name);
                }
            }),
            _ => objects.delete(kind, name),
        };
        result.map_or_else(refusal, |object| reply(200, object.to_string()))
    }
}

impl Endpoint for Api {
    fn new_client(&self) -> anyhow::Result<Client> {
        let api = self.clone();
        Ok(Client::new(tower::service_fn(move |request| api.clone().serve(request)), "default"))
    }

    fn address(&self) -> String {
        "the scripted server".into()
    }

    fn now(&self) -> Timestamp {
        self.objects().now()
    }
}

impl Call {
    pub fn created_name(&self) -> String {
        super::name_of(&self.body).to_owned()
    }

    async fn read(request: Request<Body>) -> Self {
        let (head, body) = request.into_parts();
        let parameter = |key| {
            let mut pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
        };
        let path = head.uri.path().split_once("/namespaces/default/").map_or("", |(_, it)| it);
        let mut parts = path.split('/').map(str::to_owned);
        let (resource, name) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Self {
            method: head.method.clone(),
            kind: parts.next().unwrap_or(resource),
            name,
            is_watch: parameter("watch").is_some(),
            selector: parameter("labelSelector").unwrap_or_default(),
            body: serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default(),
        }
    }
}

fn reply(code: u16, body: String) -> Reply {
    Response::builder().status(code).body(Full::from(body).boxed_unsync()).unwrap()
}

fn refusal((code, reason): objects::Refusal) -> Reply {
    reply(code, json!({"code": code, "reason": reason, "message": reason}).to_string())
}

/// Fails the test if `work` hangs. The timeout is on tokio's paused clock, so it takes no real
/// time.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_hours(1), work).await.expect("it ends")
}

/// Waits until `find` returns a value.
pub async fn until<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let search = async {
        loop {
            match find() {
                Some(found) => return found,
                None => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    in_time(search).await
}
