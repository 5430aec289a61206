//! One finished HTTP call, as a recorder saw it.

use std::borrow::Cow;
use std::io::Read;

use serde_json::Value;

use crate::read::json;
use crate::units::Time;

/// The header by which an application names a session to the proxy.
pub(crate) const SESSION_HEADER: &str = "x-cachereplay-session";
/// The headers that name a session, the most trusted first: ours, Claude Code's, Codex's and OpenCode's.
const SESSION_HEADERS: [&str; 5] = [
    SESSION_HEADER,
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-session-id",
];
/// The headers that name a thread within a session. Codex's main thread has the session's id.
const AGENT_HEADERS: [&str; 2] = ["x-claude-code-agent-id", "thread-id"];

/// No provider takes or sends a body of this size, packed or not.
pub(super) const MAX_BODY_BYTES: usize = 256 << 20;

/// One HTTP call that has ended, for [`RequestLog::write`](crate::RequestLog::write).
///
/// Of the headers it keeps only those that name a session, an agent or an encoding, so a recorder
/// can hand over all of them.
#[derive(Clone)]
#[must_use]
pub struct Exchange {
    pub(crate) url: String,
    pub(crate) start: Time,
    pub(super) first_byte: Option<Time>,
    pub(super) end: Option<Time>,
    pub(super) status: u16,
    pub(super) request: Payload,
    pub(super) response: Payload,
    names: Vec<(&'static str, String)>,
}

/// A body as it went over the wire.
#[derive(Clone, Default)]
pub(super) struct Payload {
    pub bytes: Vec<u8>,
    encoding: String,
}

impl Exchange {
    /// A call that sent this body to `url` at `start`.
    pub fn new(url: &str, start: Time, body: impl Into<Vec<u8>>) -> Exchange {
        Exchange {
            url: url.to_owned(),
            start,
            first_byte: None,
            end: None,
            status: 200,
            request: Payload::plain(body.into()),
            response: Payload::default(),
            names: Vec::new(),
        }
    }

    /// Takes note of a header of the request, in any case.
    pub fn request_header(mut self, name: &str, value: &str) -> Exchange {
        let mut known = SESSION_HEADERS.into_iter().chain(AGENT_HEADERS);
        self.request.note_header(name, value);
        if let Some(name) = known.find(|it| it.eq_ignore_ascii_case(name))
            && !value.is_empty()
        {
            self.names.push((name, value.to_owned()));
        }
        self
    }

    /// Names the session, whatever the client's own headers say.
    pub fn session(self, name: &str) -> Exchange {
        self.request_header(SESSION_HEADER, name)
    }

    /// Sets the status, and as much of the response's body as came.
    pub fn response(mut self, status: u16, body: impl Into<Vec<u8>>) -> Exchange {
        self.status = status;
        self.response.bytes = body.into();
        self
    }

    /// Takes note of a header of the response. Leave `content-encoding` out if the body has been
    /// unpacked already.
    pub fn response_header(mut self, name: &str, value: &str) -> Exchange {
        self.response.note_header(name, value);
        self
    }

    /// Sets when the first byte of the response's body came.
    pub fn first_byte(mut self, time: Time) -> Exchange {
        self.first_byte = Some(time);
        self
    }

    /// Sets when the last byte came.
    pub fn end(mut self, time: Time) -> Exchange {
        self.end = Some(time);
        self
    }

    /// The session that the headers name.
    pub fn session_name(&self) -> Option<&str> {
        self.first_of(&SESSION_HEADERS)
    }

    /// The request's body. No error quotes it.
    pub(crate) fn body(&self) -> Result<Value, String> {
        match json::lenient(&self.text()?) {
            Ok(body @ Value::Object(_)) => Ok(body),
            Ok(_) => Err("is not a JSON object".to_owned()),
            Err(bad) => Err(format!("is not JSON ({})", bad.reason)),
        }
    }

    /// The request's body as text.
    pub(crate) fn text(&self) -> Result<String, String> {
        String::from_utf8(self.request.unpacked()?.into()).or(Err("is not UTF-8".to_owned()))
    }

    /// The size of both bodies.
    #[cfg(feature = "record")]
    pub(crate) fn bytes(&self) -> usize {
        self.request.bytes.len() + self.response.bytes.len()
    }

    /// The thread that the headers name, if it is not the main one.
    pub(crate) fn agent_name(&self) -> Option<&str> {
        let is_session = |agent: &str| {
            let mut names = self.names.iter();
            names.any(|(header, value)| SESSION_HEADERS.contains(header) && value == agent)
        };
        self.first_of(&AGENT_HEADERS)
            .filter(|agent| !is_session(agent))
    }

    fn first_of(&self, headers: &[&str]) -> Option<&str> {
        let latest = |header: &&str| self.names.iter().rfind(|(name, _)| name == header);
        headers.iter().find_map(latest).map(|(_, value)| &**value)
    }
}

impl Payload {
    pub fn plain(bytes: Vec<u8>) -> Payload {
        let encoding = String::new();
        Payload { bytes, encoding }
    }

    pub fn note_header(&mut self, name: &str, value: &str) {
        if name.eq_ignore_ascii_case("content-encoding") {
            self.encoding = value.to_owned();
        }
    }
    /// The bytes without their encoding. Of a stream that was cut off, this is what came before.
    pub fn unpacked(&self) -> Result<Cow<'_, [u8]>, String> {
        const BROTLI_BUFFER_BYTES: usize = 4_096;

        let packed = &self.bytes[..];
        let reader: Box<dyn Read> = match &*self.encoding.trim().to_lowercase() {
            "" | "identity" => return Ok(packed.into()),
            "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            "deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
            "zstd" => Box::new(zstd::Decoder::new(packed).map_err(|cause| cause.to_string())?),
            "br" => Box::new(brotli_decompressor::Decompressor::new(
                packed,
                BROTLI_BUFFER_BYTES,
            )),
            other => return Err(format!("has the unknown encoding `{other}`")),
        };
        let mut bytes = Vec::new();
        match reader.take(MAX_BODY_BYTES as u64).read_to_end(&mut bytes) {
            Err(cause) if bytes.is_empty() && !packed.is_empty() => {
                Err(format!("cannot be unpacked: {cause}"))
            }
            _ => Ok(bytes.into()),
        }
    }
}
