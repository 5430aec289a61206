//! `cachereplay record`, between a client and a server that the test plays by hand.

mod accidents;
mod command;
mod passing;
mod running;
mod sdks;
mod whole_loop;
mod wire;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use running::{Running, record};
use serde_json::{Value, json};
use wire::{Message, Wire, serve};

use crate::support::*;

const POST: &str = "POST /anthropic/v1/messages HTTP/1.1\nhost: localhost";
const OK: &str = "HTTP/1.1 200 OK";
/// Its spacing shows whether it was parsed and written again.
const REQUEST: &[u8] =
    br#"{ "model" : "claude-sonnet-4-6",  "messages": [{"role": "user", "content": "H\u0069"}] }"#;
const REPLY: &[u8] = br#"{"usage": {"input_tokens": 100000, "output_tokens": 2000}}"#;
const FIRST_EVENT: &str =
    "data: {\"message\": {\"usage\": {\"input_tokens\": 1000, \"output_tokens\": 1}}}\n\n";
const LAST_EVENT: &str = "data: {\"usage\": {\"output_tokens\": 200}}\n\n";

/// A log in a folder of its own.
struct Log {
    path: PathBuf,
    scratch: Scratch,
}

impl Log {
    fn new() -> Log {
        let scratch = Scratch::new();
        let path = scratch.path().join("calls.jsonl");
        Log { path, scratch }
    }

    fn record(&self, upstream: SocketAddr) -> Running {
        Running::start(&mut record(&self.path, &format!("http://{upstream}")))
    }

    fn lines(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.path).unwrap();
        Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
    }

    fn tokens(&self) -> Value {
        json("cost --strict", &self.path)["totals"]["tokens"].take()
    }
}

fn call(proxy: &Running, head: &str, body: &[u8]) -> Message {
    let mut client = Wire::to(proxy.address);
    client.send(head, Some(body));
    client.message().unwrap()
}

fn plain_server() -> SocketAddr {
    serve(|_, wire| wire.send(OK, Some(REPLY)))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
