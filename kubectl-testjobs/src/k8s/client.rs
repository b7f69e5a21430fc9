//! A connection to the API server on which every request has a deadline.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::client::{AuthError, Body};
use regex::Regex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::error::root_cause;
use super::kubelets::NewKubelets;
use super::{ApiError, admission};
use crate::console::Console;
use crate::model::Exit;

/// The retry deadline until the server has accepted a first request. It is short so that a wrong
/// address or token is reported soon.
const FIRST_CONTACT_DEADLINE: Duration = Duration::from_secs(3);
const DEFAULT_RETRY_DEADLINE: Duration = Duration::from_secs(30);

/// An API server that has just started forbids everything until it has loaded its roles and
/// admission rules. For this long after the server was last unreachable, a 403 counts as part of
/// the outage.
const WARM_UP: Duration = Duration::from_mins(1);

/// Jitter makes a pause up to twice as long, so the longest pause is about a second.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(33))
    .with_max_delay(Duration::from_millis(667))
    .with_jitter()
    .without_max_times();

/// Provides connections and the current time: a kubeconfig's server, or a test's scripted server.
pub(super) trait Endpoint: Send + Sync {
    fn new_client(&self) -> anyhow::Result<Client>;
    /// Discards cached credentials after the server has refused them.
    fn forget_credentials(&self) {}
    fn address(&self) -> String;
    fn now(&self) -> Timestamp;
}

/// A client for one namespace of a cluster. Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct Cluster {
    /// `None` stands for all namespaces, which only works for list requests.
    namespace: Option<String>,
    retry_deadline: Duration,
    /// The retry deadline when a webhook fails. It can be shorter, since the API server itself is
    /// reachable.
    webhook_retry_deadline: Duration,
    shared: Arc<Shared>,
}

struct Shared {
    endpoint: Box<dyn Endpoint>,
    timeout: Duration,
    console: Console,
    /// The current client with its generation, which counts how often the client has been replaced.
    client: watch::Sender<(u64, Client)>,
    contact: Mutex<Contact>,
    new_kubelets: NewKubelets,
}

/// What responses have shown about the server so far.
#[derive(Default)]
struct Contact {
    reached: bool,
    /// When a request last got no answer.
    unreachable_at: Option<Instant>,
    /// The server's clock minus the local clock.
    skew: SignedDuration,
    warned: bool,
}

impl Cluster {
    pub(super) fn at(
        endpoint: impl Endpoint + 'static,
        timeout: Duration,
        console: &Console,
    ) -> anyhow::Result<Self> {
        let client = endpoint.new_client().map_err(|error| {
            Exit::BadInput.because(format!("cannot use the kubeconfig's credentials: {error:#}"))
        })?;
        Ok(Self {
            namespace: Some(client.default_namespace().to_owned()),
            retry_deadline: DEFAULT_RETRY_DEADLINE,
            webhook_retry_deadline: DEFAULT_RETRY_DEADLINE,
            shared: Arc::new(Shared {
                endpoint: Box::new(endpoint),
                timeout,
                console: console.clone(),
                client: watch::Sender::new((0, client)),
                contact: Mutex::default(),
                new_kubelets: NewKubelets::default(),
            }),
        })
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn in_namespace(&self, namespace: Option<String>) -> Self {
        Self { namespace, ..self.clone() }
    }

    /// Sets how long [`Self::persist`] keeps retrying.
    pub fn with_retry_deadline(&self, retry_deadline: Duration) -> Self {
        Self { retry_deadline, ..self.clone() }
    }

    pub fn with_webhook_retry_deadline(&self, webhook_retry_deadline: Duration) -> Self {
        Self { webhook_retry_deadline, ..self.clone() }
    }

    /// The API server's URL.
    pub fn address(&self) -> String {
        self.shared.endpoint.address()
    }

    pub fn new_kubelets(&self) -> &NewKubelets {
        &self.shared.new_kubelets
    }

    pub fn console(&self) -> &Console {
        &self.shared.console
    }

    pub fn timeout(&self) -> Duration {
        self.shared.timeout
    }

    /// The current time by the API server's clock, so that all clients of a run agree on the time.
    pub fn now(&self) -> Timestamp {
        self.shared.endpoint.now() + self.contact().skew
    }

    pub fn server_warned(&self) -> bool {
        self.contact().warned
    }

    /// The underlying client, for exec, attach and watches.
    pub fn client(&self) -> Client {
        self.current().1
    }

    /// Completes when the current connections are replaced by new ones.
    pub fn replaced(&self) -> impl Future<Output = ()> + use<> {
        let mut client = self.shared.client.subscribe();
        async move { _ = client.changed().await }
    }

    /// Sends a request once, and returns a successful response as soon as its headers arrive.
    pub async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let (generation, client) = self.current();
        let sent = Instant::now();
        let dry_run = admission::dry_run_of(&request);
        let mut asked_pause = None;
        let exchange = async {
            let response =
                client.send(request.map(Body::from)).await.map_err(|error| match error {
                    // A failure to get credentials counts as a 401, so that the credentials are
                    // renewed.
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
            // This future is boxed so that it does not add to the size of every request's future.
            Box::pin(self.wait_for_slow_webhook(dry_run, sent)).await;
        };
        let result = tokio::select! {
            biased;
            result = exchange => Some(result),
            () = overdue => None,
        };
        let Some(result) = result else {
            // If one idle connection died silently, the other connections in the pool probably did
            // too.
            self.replace(generation);
            return Err(self.timed_out());
        };
        if result.as_ref().is_err_and(|error| error.code() == Some(StatusCode::UNAUTHORIZED)) {
            if self.shared.client.borrow().0 == generation {
                self.shared.endpoint.forget_credentials();
            }
            self.replace(generation);
        }
        // Sleeping here honours `Retry-After` for every caller that sends the request again.
        if let Some(pause) = asked_pause {
            sleep(pause).await;
        }
        result
    }

    /// Completes when an overdue request should be abandoned. Only the API server's own answer
    /// names a webhook that does not respond, so a write that seems to be waiting for a webhook
    /// gets enough time for that answer.
    async fn wait_for_slow_webhook(&self, dry_run: Option<Request<Vec<u8>>>, sent: Instant) {
        let Some(dry_run) = dry_run else { return };
        let Ok(client) = self.shared.endpoint.new_client() else { return };
        if admission::is_delayed(client, dry_run).await {
            self.console().warn(
                "the cluster answers reads but not a write: an admission webhook may not be responding. \
                 Waiting up to 40s for the API server to name the webhook",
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

    /// Retries `attempt` after each transient error, until the retry deadline has passed.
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
            let retry_deadline =
                if self.contact().reached { self.retry_deadline } else { FIRST_CONTACT_DEADLINE };
            // A request is tried at least twice, to rule out a dead connection. An error about a
            // webhook already proves that the connection works.
            let (tried_enough, retry_deadline) = if error.is_webhook_failure() {
                (true, retry_deadline.min(self.webhook_retry_deadline))
            } else {
                (failures > 1, retry_deadline)
            };
            if tried_enough && start.elapsed() >= retry_deadline {
                return false;
            }
            if tried_enough && start.elapsed() >= DEFAULT_RETRY_DEADLINE / 3 {
                self.console().warn(format!("{error}; trying again"));
            }
            true
        };
        attempt.retry(BACKOFF).when(is_worth_repeating).await
    }

    pub fn no_answer(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        self.unreachable(root_cause(error))
    }

    pub fn timed_out(&self) -> ApiError {
        self.unreachable(format!("no answer within {}", humantime::format_duration(self.timeout())))
    }

    fn unreachable(&self, cause: String) -> ApiError {
        self.contact().unreachable_at = Some(Instant::now());
        ApiError::NoAnswer { server: self.shared.endpoint.address(), cause }
    }

    fn refusal(&self, code: StatusCode, body: &[u8]) -> ApiError {
        let error = ApiError::status(code, body);
        let warming_up = self.contact().unreachable_at.is_some_and(|at| at.elapsed() < WARM_UP);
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

    /// Replaces the client of this generation and its connections, unless another request has
    /// already done so.
    fn replace(&self, generation: u64) {
        self.shared.client.send_if_modified(|current| {
            let warn =
                |error| self.console().warn(format!("cannot renew the credentials: {error:#}"));
            let fresh = (current.0 == generation)
                .then(|| self.shared.endpoint.new_client().map_err(warn).ok());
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
        // The `Date` header has whole seconds, so the skew is updated only from a quick response
        // whose time is clearly different.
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

/// Reads `Retry-After`, which Kubernetes gives in whole seconds. The pause is capped, because a
/// driver that waited much longer would lose its run to another driver.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    const LONGEST: u64 = 30;
    let seconds: u64 = headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(LONGEST)))
}

/// Extracts the text of a `Warning` header. The header has the form `299 - "text"`, whose quoting
/// is also valid JSON. A Job's name is left out, so that a warning about every Job is shown once.
fn warning_text(header: &str) -> String {
    static JOB: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bJob [a-z0-9-]+/[a-z0-9.-]+").expect("a valid pattern"));
    let text: Option<String> =
        header.strip_prefix("299 - ").and_then(|text| serde_json::from_str(text).ok());
    JOB.replace_all(text.as_deref().unwrap_or(header), "a Job").into()
}

#[test]
fn autopilots_warning_is_the_same_for_every_job() {
    let header = |job| {
        format!(r#"299 - "Autopilot updated Job ci/{job}: defaulted unspecified 'cpu' resource""#)
    };
    let expected = "Autopilot updated a Job: defaulted unspecified 'cpu' resource";
    assert_eq!(["shop-a1", "shop-b2"].map(|job| warning_text(&header(job))), [expected; 2]);
}
