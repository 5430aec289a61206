//! What `record` adds to a call, and whether it holds many streams in flat memory.
//!
//! `cargo bench --bench proxy` runs the command against a server on loopback that answers at once.
//! It reads the command's memory from `/proc`, so it needs Linux.

#[path = "../tests/it/record/proxy/running.rs"]
mod running;
#[path = "../tests/it/record/proxy/wire.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod wire;

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{fs, thread};

use running::{Running, record};
use serde_json::{Value, json};
use wire::{Wire, serve};

const BODY_BYTES: usize = 200_000;
const TIMED_CALLS: usize = 500;
/// No model answers sooner, so no client calls more often on one connection.
const BETWEEN_CALLS: Duration = Duration::from_millis(20);
const STREAMS: usize = 200;
const ROUNDS: usize = 20;
const EVENTS: usize = 50;
const BETWEEN_EVENTS: Duration = Duration::from_millis(40);

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    for flags in [&[][..], &["--no-text"]] {
        println!("record {}", flags.join(" "));
        let log = folder.path().join("calls.jsonl");
        latency(&log, flags);
        fs::remove_file(&log)?;
        streams(&log, flags)?;
        fs::remove_file(&log)?;
    }
    Ok(())
}

/// A synthetic conversation of 40 messages. Only the last differs from call to call.
fn body(call: usize) -> Vec<u8> {
    let message = |number: usize| {
        let role = ["assistant", "user"][number % 2];
        let text = format!("{number:02} {}\n", "word ".repeat(15)).repeat(BODY_BYTES / 40 / 80);
        json!({"role": role, "content": text})
    };
    let mut messages = Vec::from_iter((1..=40).map(message));
    messages.push(json!({"role": "user", "content": format!("Call {call}.")}));
    let body = json!({"model": "claude-sonnet-4-6", "stream": true, "messages": messages});
    body.to_string().into_bytes()
}

/// A server that sends the first event at once, and then this many more with pauses.
fn server(events: usize) -> SocketAddr {
    serve(move |_, wire| {
        let usage = json!({"input_tokens": BODY_BYTES / 4, "output_tokens": 1});
        wire.send("HTTP/1.1 200 OK\ncontent-type: text/event-stream", None);
        wire.send_chunk(&format!(
            "data: {}\n\n",
            json!({"message": {"usage": usage}})
        ));
        for _ in 0..events {
            thread::sleep(BETWEEN_EVENTS);
            wire.send_chunk("data: {\"delta\": {\"text\": \"and a few more words\"}}\n\n");
        }
        wire.send_chunk("");
    })
}

/// Makes a call to its end, and gives the time to the first byte of the response's body.
fn call(wire: &mut Wire, number: usize) -> Duration {
    let body = body(number);
    let head = format!("POST /v1/messages HTTP/1.1\nx-cachereplay-session: {number}");
    let start = Instant::now();
    wire.send(&head, Some(&body));
    let head = wire.head().unwrap();
    wire.chunk().unwrap();
    let first_byte = start.elapsed();
    wire.body(&head).unwrap();
    first_byte
}

fn start(log: &Path, upstream: SocketAddr, flags: &[&str]) -> Running {
    Running::start(record(log, &format!("http://{upstream}")).args(flags))
}

fn latency(log: &Path, flags: &[&str]) {
    let upstream = server(0);
    let proxy = start(log, upstream, flags);
    let mut wires = [upstream, proxy.address].map(Wire::to);
    let mut times = [Vec::new(), Vec::new()];
    for number in 0..TIMED_CALLS {
        for (wire, times) in wires.iter_mut().zip(&mut times) {
            thread::sleep(BETWEEN_CALLS);
            times.push(call(wire, number));
        }
    }
    proxy.stop();
    times.iter_mut().for_each(|times| times.sort());
    for (name, percent) in [("median", 50), ("99th percentile", 99)] {
        let at = |times: &Vec<Duration>| times[TIMED_CALLS * percent / 100].as_secs_f64() * 1e3;
        let [direct, recorded] = times.each_ref().map(at);
        println!(
            "  first byte, {name}: {direct:.2} ms direct, {recorded:.2} ms recorded, {:.2} ms added",
            recorded - direct
        );
    }
}

fn streams(log: &Path, flags: &[&str]) -> anyhow::Result<()> {
    let proxy = start(log, server(EVENTS), flags);
    let together = Barrier::new(STREAMS);
    for round in 0..ROUNDS {
        thread::scope(|scope| {
            for number in round * STREAMS..(round + 1) * STREAMS {
                let (together, mut wire) = (&together, Wire::to(proxy.address));
                scope.spawn(move || {
                    together.wait();
                    call(&mut wire, number)
                });
            }
        });
        if (round + 1).is_multiple_of(ROUNDS / 4) {
            let status = fs::read_to_string(format!("/proc/{}/status", proxy.child.id()))?;
            let peak = status.lines().find_map(|it| it.strip_prefix("VmHWM:"));
            let calls = (round + 1) * STREAMS;
            println!(
                "  peak memory after {calls} calls: {}",
                peak.unwrap_or_default().trim()
            );
        }
    }
    proxy.stop();
    let mut sessions = HashSet::new();
    for line in BufReader::new(fs::File::open(log)?).lines() {
        let line: Value = serde_json::from_str(&line?)?;
        anyhow::ensure!(
            sessions.insert(line["session"].to_string()),
            "a call was logged twice"
        );
    }
    let calls = ROUNDS * STREAMS;
    println!(
        "  {STREAMS} streams at once: {} whole lines for {calls} calls",
        sessions.len()
    );
    anyhow::ensure!(sessions.len() == calls, "calls were lost");
    Ok(())
}
