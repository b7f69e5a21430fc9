//! The relay's connections. An error here cuts the client's connection, as a broken network would.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream};
use http::{Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{Call, Delivery, Fate, State, Verb};

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub(super) async fn accept(listener: TcpListener, state: Arc<State>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        connections.spawn(connection(socket, state.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn connection(socket: TcpStream, state: Arc<State>) {
    let _ = socket.set_nodelay(true);
    let mut silence = state.silence.subscribe();
    let service = service_fn(|request| answer(request, state.clone()));
    let mut serving = pin!(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        _ = &mut serving => {}
        // The connection is no longer polled, but is not dropped, so its socket stays open.
        _ = silence.changed() => pending().await,
    }
}

async fn answer(request: Request<Incoming>, state: Arc<State>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let mut body = body.collect().await?.to_bytes();
    let call = Call::new(&head.method, &head.uri);
    let fate = state.requests.lock().unwrap()(&call);
    state.calls.lock().unwrap().push((call.clone(), fate));
    let uri = head.uri.to_string();
    match fate {
        Fate::Pass | Fate::LoseReply => {}
        Fate::Refuse(code) => return json_reply(code, status(code).to_string()),
        Fate::Expire => return json_reply(200, expired()),
        Fate::Hang => pending().await,
        Fate::Suspend => {
            let mut job: Value = serde_json::from_slice(&body)?;
            job["spec"]["suspend"] = json!(true);
            body = job.to_string().into();
            head.headers.remove(header::CONTENT_LENGTH);
        }
        Fate::Stale => {
            if let Some(last) = state.last_lists.lock().unwrap().get(&uri) {
                return json_reply(200, last.clone());
            }
        }
    }

    head.headers.remove(header::HOST);
    head.headers.remove(header::ACCEPT_ENCODING);
    let (head, body) =
        state.upstream.send(Request::from_parts(head, body.into())).await?.into_parts();
    let body = match call.verb {
        _ if fate == Fate::LoseReply => bail!("the reply is lost"),
        Verb::Watch if head.status.is_success() => {
            StreamBody::new(events(body, state).map_ok(|line| Frame::data(line.into())))
                .boxed_unsync()
        }
        Verb::List if head.status.is_success() => {
            let list = body.collect_bytes().await?;
            state.last_lists.lock().unwrap().insert(uri, list.clone());
            whole(list)
        }
        _ => body.map_err(Into::into).boxed_unsync(),
    };
    Ok(Response::from_parts(head, body))
}

/// The lines of a watch that the event rule lets through, until the watch ends or is expired.
fn events(body: kube::client::Body, state: Arc<State>) -> impl Stream<Item = Result<String>> {
    let expiry = state.expiry.subscribe();
    let mut until_expired = expiry.clone();
    let last = async move { expiry.has_changed().unwrap_or_default().then(|| Ok(expired())) };
    body.into_data_stream()
        .map_err(io::Error::other)
        .into_async_read()
        .lines()
        .map(move |line| deliver(line?, &state))
        .take_until(async move { until_expired.changed().await })
        .chain(stream::once(last).filter_map(std::future::ready))
}

fn deliver(mut line: String, state: &State) -> Result<String> {
    let delivery = match &mut *state.events.lock().unwrap() {
        Some(rule) => rule(&serde_json::from_str(&line)?),
        None => Delivery::Once,
    };
    line.push('\n');
    Ok(match delivery {
        Delivery::Once => line,
        Delivery::Twice => line.repeat(2),
        Delivery::Never => {
            *state.dropped_events.lock().unwrap() += 1;
            String::new()
        }
    })
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
           "code": code, "reason": reason, "message": format!("the fault relay answers {code}")})
}

fn expired() -> String {
    format!("{}\n", json!({"type": "ERROR", "object": status(410)}))
}

fn json_reply(code: u16, body: impl Into<Bytes>) -> Result<Response<Body>> {
    let mut reply =
        Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    if code == 429 {
        reply = reply.header(header::RETRY_AFTER, 1);
    }
    Ok(reply.body(whole(body.into()))?)
}

fn whole(body: Bytes) -> Body {
    Full::new(body).map_err(Into::into).boxed_unsync()
}
