//! The HTTP handlers, and the limits on a request's body.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use testjobs_common::policy::Policy;
use tokio::sync::Semaphore;
use tracing::{info, warn};

use crate::admit::admit;
use crate::certs::Certificate;
use crate::metrics::Metrics;
use crate::review::{self, Malformed, Request};

/// An update's review holds two objects, and the API server accepts 3 MiB for each.
const MAX_BODY: usize = 8 << 20;

/// Only a few bodies larger than this are read at once, which bounds memory and never delays an
/// ordinary review.
const SMALL_BODY: u64 = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 4;

/// After this long, the API server has stopped waiting for the answer.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct App {
    pub policy: Policy,
    pub certificate: Arc<Certificate>,
    pub metrics: Arc<Metrics>,
    large_bodies: Semaphore,
    draining: AtomicBool,
}

impl App {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            certificate: Arc::default(),
            metrics: Arc::new(Metrics::new()),
            large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
            draining: AtomicBool::new(false),
        }
    }

    /// Starts to drain: the server keeps answering, but reports itself as not ready and asks
    /// clients to close their connections.
    pub fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }
}

pub fn reviews(app: &Arc<App>) -> Router {
    Router::new().route("/mutate", post(mutate)).with_state(app.clone())
}

pub fn probes(app: &Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(app.clone())
}

/// Why a request got an HTTP error in place of an answer.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the review is larger than the limit of {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("the review did not arrive within {}s", BODY_TIMEOUT.as_secs())]
    TooSlow,
    #[error("the review was cut short")]
    Truncated,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("cannot encode the answer: {0}")]
    Encoding(serde_json::Error),
}

impl Refusal {
    fn classify(&self) -> (StatusCode, &'static str) {
        match self {
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            Self::Truncated => (StatusCode::BAD_REQUEST, "truncated"),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Encoding(_) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }
}

async fn mutate(State(app): State<Arc<App>>, body: Body) -> Response {
    let started = Instant::now();
    let body = tokio::time::timeout(BODY_TIMEOUT, receive(&app, body)).await;
    let mut response = match body.unwrap_or(Err(Refusal::TooSlow)).and_then(|b| answer(&app, &b)) {
        Ok(json) => {
            app.metrics.duration.observe(started.elapsed().as_secs_f64());
            ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json).into_response()
        }
        Err(refusal) => {
            let (status, reason) = refusal.classify();
            app.metrics.refusals.get_or_create(&[("reason", reason)]).inc();
            // The details can quote the body, so they go to the sender and not into the log.
            warn!(reason, "refused");
            (status, format!("{refusal}\n")).into_response()
        }
    };
    // The API server keeps using its connections to a pod that has left the Service. Closing a
    // connection from this side could race with a request, so the response asks the API server to
    // close the connection.
    if app.is_draining() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn receive(app: &App, body: Body) -> Result<Bytes, Refusal> {
    let _permit = match body.size_hint().exact() {
        Some(size) if size > MAX_BODY as u64 => return Err(Refusal::TooLarge),
        Some(size) if size <= SMALL_BODY => None,
        _ => app.large_bodies.acquire().await.ok(),
    };
    match Limited::new(body, MAX_BODY).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        Err(_) => Err(Refusal::Truncated),
    }
}

fn answer(app: &App, body: &[u8]) -> Result<Vec<u8>, Refusal> {
    let request = Request::parse(body)?;
    let admission = admit(&app.policy, &request);
    let (operation, decision) = (request.operation.as_str(), admission.summary());
    app.metrics.reviews.get_or_create(&[("operation", operation), ("decision", decision)]).inc();
    // Only the Job's name is logged, since its environment and arguments can hold secrets.
    info!(
        uid = request.uid,
        operation,
        namespace = request.namespace,
        job = admission.job,
        dry_run = request.dry_run,
        decision,
        "reviewed"
    );
    review::respond(&request.uid, &admission.answer).map_err(Refusal::Encoding)
}

async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    if app.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if app.certificate.is_valid_at(jiff::Timestamp::now()) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "no valid certificate\n")
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let text = app.metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
