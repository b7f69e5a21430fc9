//! A connection to the API server on which every request has a deadline.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::client::{AuthError, Body};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::error::root_cause;
use super::{ApiError, admission};
use crate::console::Console;
use crate::model::Exit;

/// How long requests are repeated before the server has ever let one in: a wrong address or
/// token should be reported soon.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

/// A server that has just started forbids everything until it has loaded its roles and admission
/// rules. For this long after it was last away, that is taken for part of the outage.
const WARM_UP: Duration = Duration::from_mins(1);

/// Jitter makes a pause up to twice as long, so the longest is about a second.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(33))
    .with_max_delay(Duration::from_millis(667))
    .with_jitter()
    .without_max_times();

/// Where connections and the time come from: a kubeconfig, or a test's scripted server.
pub(super) trait Endpoint: Send + Sync {
    fn dial(&self) -> anyhow::Result<Client>;
    /// The server has refused them.
    fn forget_credentials(&self) {}
    fn address(&self) -> String;
    fn now(&self) -> Timestamp;
}

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    /// `None` stands for all namespaces, and is only good for lists.
    namespace: Option<String>,
    patience: Duration,
    /// Less may do for a webhook that fails, since the server itself is there.
    webhook_patience: Duration,
    shared: Arc<Shared>,
}

struct Shared {
    endpoint: Box<dyn Endpoint>,
    timeout: Duration,
    console: Console,
    /// With how often it has been replaced.
    client: watch::Sender<(u64, Client)>,
    contact: Mutex<Contact>,
}

#[derive(Default)]
struct Contact {
    reached: bool,
    /// When a request last got no answer.
    away_at: Option<Instant>,
    /// The server's clock less ours.
    skew: SignedDuration,
    warned: bool,
}

impl Cluster {
    pub(super) fn at(
        endpoint: impl Endpoint + 'static,
        timeout: Duration,
        console: &Console,
    ) -> anyhow::Result<Self> {
        let client = endpoint.dial().map_err(|error| {
            Exit::BadInput.because(format!("cannot use the kubeconfig's credentials: {error:#}"))
        })?;
        Ok(Self {
            namespace: Some(client.default_namespace().to_owned()),
            patience: DEFAULT_PATIENCE,
            webhook_patience: DEFAULT_PATIENCE,
            shared: Arc::new(Shared {
                endpoint: Box::new(endpoint),
                timeout,
                console: console.clone(),
                client: watch::Sender::new((0, client)),
                contact: Mutex::default(),
            }),
        })
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn in_namespace(&self, namespace: Option<String>) -> Self {
        Self { namespace, ..self.clone() }
    }

    /// Sets how long [`Self::persist`] goes on.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn with_webhook_patience(&self, webhook_patience: Duration) -> Self {
        Self { webhook_patience, ..self.clone() }
    }

    pub fn console(&self) -> &Console {
        &self.shared.console
    }

    pub fn timeout(&self) -> Duration {
        self.shared.timeout
    }

    /// The time by the API server's clock, which all clients of a run then share.
    pub fn now(&self) -> Timestamp {
        self.shared.endpoint.now() + self.contact().skew
    }

    pub fn server_warned(&self) -> bool {
        self.contact().warned
    }

    /// For exec and attach.
    pub fn client(&self) -> Client {
        self.current().1
    }

    /// Completes when the connections in use now are given up.
    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut client = self.shared.client.subscribe();
        async move { _ = client.changed().await }
    }

    /// Sends a request once, and returns a successful response as soon as its headers are in.
    pub async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let (generation, client) = self.current();
        let sent = Instant::now();
        let rehearsal = admission::rehearsal(&request);
        let mut asked_pause = None;
        let exchange = async {
            let response =
                client.send(request.map(Body::from)).await.map_err(|error| match error {
                    // Counted as a 401, so that the credentials are set up afresh.
                    kube::Error::Service(error) if error.is::<AuthError>() => ApiError::Status {
                        code: StatusCode::UNAUTHORIZED,
                        reason: String::new(),
                        message: format!("cannot get credentials: {error}"),
                    },
                    error => self.no_answer(&error),
                })?;
            self.note(response.status(), response.headers(), sent);
            if response.status().is_success() {
                return Ok(response);
            }
            asked_pause = retry_after(response.headers());
            Err(self.refusal(response.status(), &self.read(response).await?))
        };
        let overdue = async {
            sleep(self.timeout()).await;
            // Boxed, or every request's future would carry its size.
            Box::pin(self.outwait_admission(rehearsal, sent)).await;
        };
        let result = tokio::select! {
            biased;
            result = exchange => Some(result),
            () = overdue => None,
        };
        let Some(result) = result else {
            // If one idle connection died silently, the others in the pool probably did too.
            self.replace(generation);
            return Err(self.timed_out());
        };
        if result.as_ref().is_err_and(|error| error.code() == Some(StatusCode::UNAUTHORIZED)) {
            if self.shared.client.borrow().0 == generation {
                self.shared.endpoint.forget_credentials();
            }
            self.replace(generation);
        }
        // Here, so that it holds for whatever sends the request again.
        if let Some(pause) = asked_pause {
            sleep(pause).await;
        }
        result
    }

    /// Completes when an overdue request is to be given up. Only the server's own answer names a
    /// webhook that is silent, so a write that seems to wait for one is given the time for that.
    async fn outwait_admission(&self, rehearsal: Option<Request<Vec<u8>>>, sent: Instant) {
        let Some(rehearsal) = rehearsal else { return };
        let Ok(client) = self.shared.endpoint.dial() else { return };
        if admission::holds_up(client, rehearsal).await {
            self.console().warn(
                "the cluster answers reads and holds up a write: an admission webhook may be silent",
            );
            tokio::time::sleep_until(sent + admission::LONGEST_WRITE).await;
        }
    }

    /// Sends a request once.
    pub async fn call<T: DeserializeOwned>(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<T, ApiError> {
        self.decode(self.open(request).await?).await
    }

    /// Reads the JSON of a response from [`Self::open`].
    pub async fn decode<T: DeserializeOwned>(
        &self,
        response: Response<Body>,
    ) -> Result<T, ApiError> {
        let body =
            timeout(self.timeout(), self.read(response)).await.map_err(|_| self.timed_out())??;
        serde_json::from_slice(&body)
            .map_err(|error| ApiError::Invalid(format!("cannot read the server's answer: {error}")))
    }

    /// Repeats `attempt` while it fails in a way that may pass, for as long as patience lasts.
    pub async fn persist<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let start = Instant::now();
        let mut failures = 0;
        let is_worth_repeating = |error: &ApiError| {
            if !error.is_transient() {
                return false;
            }
            failures += 1;
            let patience = if self.contact().reached { self.patience } else { FIRST_PATIENCE };
            // A second try rules out a dead connection, which an answer about a webhook does too.
            let (tried_enough, patience) = if error.is_webhook_failure() {
                (true, patience.min(self.webhook_patience))
            } else {
                (failures > 1, patience)
            };
            if tried_enough && start.elapsed() >= patience {
                return false;
            }
            if tried_enough && start.elapsed() >= DEFAULT_PATIENCE / 3 {
                self.console().warn(format!("{error}; trying again"));
            }
            true
        };
        attempt.retry(BACKOFF).when(is_worth_repeating).await
    }

    pub fn no_answer(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        self.away(root_cause(error))
    }

    pub fn timed_out(&self) -> ApiError {
        self.away(format!("no answer within {}", humantime::format_duration(self.timeout())))
    }

    fn away(&self, cause: String) -> ApiError {
        self.contact().away_at = Some(Instant::now());
        ApiError::NoAnswer { server: self.shared.endpoint.address(), cause }
    }

    fn refusal(&self, code: StatusCode, body: &[u8]) -> ApiError {
        let error = ApiError::status(code, body);
        let warming_up = self.contact().away_at.is_some_and(|at| at.elapsed() < WARM_UP);
        if warming_up && code == StatusCode::FORBIDDEN && !error.is_quota() {
            return ApiError::status(StatusCode::SERVICE_UNAVAILABLE, body);
        }
        error
    }

    async fn read(&self, response: Response<Body>) -> Result<Bytes, ApiError> {
        Ok(response.into_body().collect().await.map_err(|error| self.no_answer(&error))?.to_bytes())
    }

    fn current(&self) -> (u64, Client) {
        let (generation, client) = self.shared.client.borrow().clone();
        if client.valid_until().is_some_and(|end| end <= Timestamp::now()) {
            self.replace(generation);
            return self.shared.client.borrow().clone();
        }
        (generation, client)
    }

    /// Starts afresh, with new connections, unless another request already has.
    fn replace(&self, generation: u64) {
        self.shared.client.send_if_modified(|current| {
            let warn =
                |error| self.console().warn(format!("cannot renew the credentials: {error:#}"));
            let fresh =
                (current.0 == generation).then(|| self.shared.endpoint.dial().map_err(warn).ok());
            fresh.flatten().map(|client| *current = (generation + 1, client)).is_some()
        });
    }

    fn note(&self, status: StatusCode, headers: &HeaderMap, sent: Instant) {
        for warning in headers.get_all(header::WARNING) {
            self.contact().warned = true;
            self.console().warn(warning_text(&String::from_utf8_lossy(warning.as_bytes())));
        }
        let mut contact = self.contact();
        contact.reached |= status != StatusCode::UNAUTHORIZED;
        // The header has whole seconds, so only a quick answer that is clearly off says anything.
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let date =
            headers.get(header::DATE).and_then(|date| parser.parse_timestamp(date.as_bytes()).ok());
        if let Some(date) = date.filter(|_| sent.elapsed() < Duration::from_secs(1)) {
            let skew =
                date.duration_since(self.shared.endpoint.now()) + SignedDuration::from_millis(500);
            if (skew - contact.skew).abs() > SignedDuration::from_secs(2) {
                contact.skew = skew;
            }
        }
    }

    fn contact(&self) -> MutexGuard<'_, Contact> {
        self.shared.contact.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Kubernetes gives whole seconds. A driver that waited for much longer would lose its run to another.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    const LONGEST: u64 = 30;
    let seconds: u64 = headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(LONGEST)))
}

/// The header is `299 - "text"`, quoted in a way that JSON reads too.
fn warning_text(header: &str) -> String {
    header
        .strip_prefix("299 - ")
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| header.into())
}
