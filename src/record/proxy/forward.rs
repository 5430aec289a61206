//! Passing one call on to its upstream.

use std::error::Error as _;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use reqwest::{Body, Client, redirect};
use serde_json::json;
use tokio::sync::{oneshot, watch};

use super::call::{Applied, Call, Ended, now};
use super::routes::Routes;
use crate::error::{Error, Result};
use crate::read::endpoint;
use crate::record::exchange::{MAX_BODY_BYTES, Payload, SESSION_HEADER};
use crate::record::{Exchange, line};

/// These are about one connection, and not about the call (RFC 9110, section 7.6.1).
const CONNECTION_HEADERS: [&str; 9] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

const WAITING_STEP: Duration = Duration::from_millis(10);

/// How the proxy reaches the rest of the recorder. None of these may block.
pub(crate) struct Hooks {
    pub rewrite: Option<mpsc::Sender<Rewrite>>,
    /// Whether a new call is to wait, because those that have ended are still being written.
    pub must_wait: Box<dyn Fn() -> bool + Send + Sync>,
    pub ended: Box<dyn Fn(Ended) + Send + Sync>,
    pub warn: Box<dyn Fn(String) + Send + Sync>,
}

/// A call that waits for the body to send. If this is dropped, the call is sent as it came.
pub(crate) struct Rewrite {
    pub exchange: Exchange,
    pub answer: oneshot::Sender<(Vec<u8>, Applied)>,
}

pub(super) struct Forwarder {
    routes: Routes,
    client: Client,
    hooks: Arc<Hooks>,
    calls: watch::Sender<()>,
}

impl Forwarder {
    pub fn new(routes: Routes, hooks: Hooks, calls: watch::Sender<()>) -> Result<Forwarder> {
        // This fails only where the program has chosen its cryptography already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().redirect(redirect::Policy::none()).build();
        let cannot = |error| Error::Invalid(format!("cannot make calls: {}", cause_of(error)));
        Ok(Forwarder {
            routes,
            client: client.map_err(cannot)?,
            hooks: Arc::new(hooks),
            calls,
        })
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        while (self.hooks.must_wait)() {
            tokio::time::sleep(WAITING_STEP).await;
        }
        let start = now();
        let (head, body) = request.into_parts();
        let mut headers = head.headers;
        if has(&headers, header::UPGRADE, "websocket") {
            return refusal(StatusCode::UPGRADE_REQUIRED, "WebSockets are not recorded");
        }
        let url = match self.routes.url(&head.uri, &headers) {
            Ok(url) => url,
            Err(why) => {
                let path = line::without_keys(head.uri.path());
                return self.refuse(StatusCode::NOT_FOUND, format!("a call to {path} {why}"));
            }
        };
        let shown = line::without_keys(url.as_str());

        let mut call = Call::new(self.hooks.clone(), self.calls.subscribe());
        let is_upload = has(&headers, header::CONTENT_TYPE, "multipart/")
            || (body.size_hint().lower() > MAX_BODY_BYTES as u64
                && !endpoint::is_to_model(&shown, ""));
        let body = if body.is_end_stream() {
            None
        } else if head.method != Method::POST || is_upload {
            Some(Body::wrap(body))
        } else {
            let bytes = match Limited::new(body, MAX_BODY_BYTES).collect().await {
                Ok(whole) => whole.to_bytes(),
                Err(cause) => {
                    let message = format!("a call to {shown} was not sent: {cause}");
                    return self.refuse(StatusCode::BAD_REQUEST, message);
                }
            };
            let exchange = Exchange::new(&shown, start, &*bytes);
            let mut exchange = texts(&headers).fold(exchange, |exchange, (name, value)| {
                exchange.request_header(name, value)
            });
            let (rewritten, applied) = self.rewritten(&exchange).await.unzip();
            if let Some(bytes) = &rewritten {
                headers.remove(header::CONTENT_LENGTH);
                headers.remove(header::CONTENT_ENCODING);
                exchange.request = Payload::plain(bytes.clone());
            }
            call.keep(exchange, applied.unwrap_or(Applied::Nothing));
            Some(rewritten.map_or(bytes.into(), Body::from))
        };
        headers.remove(SESSION_HEADER);
        remove_connection_headers(&mut headers);
        let mut request = self.client.request(head.method, url).headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        match request.send().await {
            Ok(response) => relayed(response.into(), call),
            Err(error) => {
                if let Some(record) = &mut call.record {
                    record.exchange.status = StatusCode::BAD_GATEWAY.as_u16();
                }
                call.end(None);
                let message = format!("{shown} did not answer: {}", cause_of(error));
                self.refuse(StatusCode::BAD_GATEWAY, message)
            }
        }
    }

    async fn rewritten(&self, exchange: &Exchange) -> Option<(Vec<u8>, Applied)> {
        let rewriter = self.hooks.rewrite.as_ref()?;
        if !endpoint::is_to_model(&exchange.url, "") {
            return None;
        }
        let (answer, answered) = oneshot::channel();
        let exchange = exchange.clone();
        rewriter.send(Rewrite { exchange, answer }).ok()?;
        answered.await.ok()
    }

    fn refuse(&self, status: StatusCode, message: String) -> Response<Body> {
        let response = refusal(status, &message);
        (self.hooks.warn)(message);
        response
    }
}

fn relayed(response: Response<Body>, mut call: Call) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    if let Some(Ended { exchange, .. }) = &mut call.record {
        exchange.status = head.status.as_u16();
        for (name, value) in texts(&head.headers) {
            exchange.response.note_header(name, value);
        }
    }
    remove_connection_headers(&mut head.headers);
    // The client's connection is its own, whatever the upstream speaks.
    head.version = Default::default();
    Response::from_parts(head, call.relay(body))
}

/// The proxy's own answer, in a form that the SDKs of all three vendors show.
fn refusal(status: StatusCode, message: &str) -> Response<Body> {
    let error = json!({"type": "api_error", "message": format!("cachereplay record: {message}")});
    let mut response = Response::new(json!({"type": "error", "error": error}).to_string().into());
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

fn texts(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    let headers = headers.iter();
    headers
        .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)))
}

fn has(headers: &HeaderMap, name: header::HeaderName, word: &str) -> bool {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.is_some_and(|value| value.to_lowercase().contains(word))
}

fn remove_connection_headers(headers: &mut HeaderMap) {
    let listed = texts(headers).filter(|(name, _)| *name == "connection");
    let listed = Vec::from_iter(listed.map(|(_, names)| names)).join(",");
    for name in listed.split(',').map(str::trim).chain(CONNECTION_HEADERS) {
        headers.remove(name);
    }
}

/// What lies at the bottom of an error. The top of it quotes the URL, which may hold a key.
pub(super) fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or(error.to_string(), ToString::to_string)
}
