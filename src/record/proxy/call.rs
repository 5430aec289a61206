//! A call that is under way. However it ends, it is handed over as far as it got.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame};
use tokio::sync::{mpsc, watch};

use super::forward::{Hooks, cause_of};
use crate::record::Exchange;
use crate::record::exchange::MAX_BODY_BYTES;
use crate::units::Time;

/// Clients hang up at a stream's last event, a moment before the stream itself ends.
const LAST_BYTES: Duration = Duration::from_millis(250);
const HUNG_UP: &str = "the client hung up";

/// How much of a strategy [`Hooks::rewrite`] applied to a call's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Applied {
    Nothing,
    Part,
    All,
}

/// A call that has ended.
pub(crate) struct Ended {
    pub exchange: Exchange,
    pub applied: Applied,
    /// Why its response is not whole.
    pub cut_off: Option<String>,
}

pub(super) struct Call {
    /// It is `None` for a call that cannot be one to a model, and so is only passed on.
    pub record: Option<Ended>,
    hooks: Arc<Hooks>,
    /// The proxy counts these, to know whether any call is under way.
    _under_way: watch::Receiver<()>,
}

impl Call {
    pub fn new(hooks: Arc<Hooks>, under_way: watch::Receiver<()>) -> Call {
        Call {
            record: None,
            hooks,
            _under_way: under_way,
        }
    }

    /// From here on the call is handed over, even if its future is dropped because the client left.
    pub fn keep(&mut self, exchange: Exchange, applied: Applied) {
        self.record = Some(Ended {
            exchange,
            applied,
            cut_off: Some(format!("{HUNG_UP}, or the recording ended")),
        });
    }

    pub fn end(mut self, cut_off: Option<String>) {
        if let Some(record) = &mut self.record {
            record.cut_off = cut_off;
        }
    }

    /// A body that gives the upstream's bytes as they come.
    pub fn relay(self, upstream: reqwest::Body) -> reqwest::Body {
        let (client, frames) = mpsc::channel(1);
        tokio::spawn(self.pump(upstream, client));
        reqwest::Body::wrap(Relayed(frames))
    }

    async fn pump(mut self, mut upstream: reqwest::Body, client: mpsc::Sender<Piece>) {
        let passing = async {
            while let Some(piece) = upstream.frame().await {
                let piece = piece.map_err(cause_of);
                if let Some(bytes) = piece.as_ref().ok().and_then(Frame::data_ref) {
                    self.note(bytes);
                }
                let failure = piece.as_ref().err().cloned();
                // An error breaks the client's connection, as the upstream's own would have.
                let _ = client.send(piece).await;
                if let Some(cause) = failure {
                    return Some(format!("the upstream broke off ({cause})"));
                }
            }
            None
        };
        let abandoned = async {
            client.closed().await;
            tokio::time::sleep(LAST_BYTES).await;
        };
        let cut_off = tokio::select! {
            cut_off = passing => cut_off,
            () = abandoned => Some(HUNG_UP.to_owned()),
        };
        self.end(cut_off);
    }

    fn note(&mut self, bytes: &[u8]) {
        if let Some(Ended { exchange, .. }) = &mut self.record
            && exchange.response.bytes.len() < MAX_BODY_BYTES
        {
            exchange.first_byte.get_or_insert_with(now);
            exchange.end = Some(now());
            exchange.response.bytes.extend_from_slice(bytes);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            (self.hooks.ended)(record);
        }
    }
}

pub(super) fn now() -> Time {
    jiff::Timestamp::now().into()
}

type Piece = Result<Frame<Bytes>, String>;

struct Relayed(mpsc::Receiver<Piece>);

impl Body for Relayed {
    type Data = Bytes;
    type Error = String;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Piece>> {
        self.0.poll_recv(context)
    }
}
