//! What passes through, and what is kept of it.

use std::io::Write;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use cachereplay::Time;

use super::*;

#[test]
fn bytes_and_headers_pass_unchanged_and_no_key_is_logged() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(REPLY).unwrap();
    let packed = packed.finish().unwrap();
    let (seen, requests) = mpsc::channel();
    let reply = packed.clone();
    let upstream = serve(move |request, wire| {
        seen.send(request).unwrap();
        wire.send(
            &format!("{OK}\ncontent-encoding: gzip\nrequest-id: r1"),
            Some(&reply),
        );
    });
    let log = Log::new();
    let proxy = log.record(upstream);
    let head = "POST /anthropic/v1/messages?key=SECRET HTTP/1.1\nhost: localhost\n\
        x-api-key: SECRET\naccept-encoding: gzip\nx-cachereplay-session: chat-1";
    let response = call(&proxy, head, REQUEST);
    assert_eq!(response.body, packed);
    assert_has(&response.head, "request-id: r1\n");

    let request = requests.recv().unwrap();
    assert_eq!(request.body, REQUEST);
    assert_has(&request.head, "POST /v1/messages?key=SECRET HTTP/1.1\n");
    assert_has(&request.head, "x-api-key: SECRET\n");
    assert_has(&request.head, &format!("host: {upstream}\n"));
    assert!(!request.head.contains("chat-1"));

    // At $3 and $15 a million, 100,000 tokens in and 2,000 out are $0.33.
    assert_has(
        &proxy.stop(),
        "Recorded 1 call, billed $0.33 at list prices",
    );
    let line = &log.lines()[0];
    assert_eq!(line["session"], "chat-1");
    assert_eq!(line["url"], format!("http://{upstream}/v1/messages"));
    assert!(!line.to_string().contains("SECRET"));
}

#[test]
fn an_event_arrives_before_the_next_is_sent_and_the_times_are_true() {
    const PAUSE: Duration = Duration::from_millis(100);
    let first_has_come = Arc::new(Barrier::new(2));
    let in_server = first_has_come.clone();
    let upstream = serve(move |_, wire| {
        wire.send(OK, None);
        thread::sleep(PAUSE);
        wire.send_chunk(FIRST_EVENT);
        in_server.wait();
        thread::sleep(PAUSE);
        wire.send_chunk(LAST_EVENT);
        wire.send_chunk("");
    });
    let log = Log::new();
    let proxy = log.record(upstream);
    let mut client = Wire::to(proxy.address);
    let before = jiff::Timestamp::now().as_millisecond();
    client.send(POST, Some(REQUEST));
    let head = client.head().unwrap();
    assert_eq!(client.chunk().unwrap(), FIRST_EVENT.as_bytes());
    first_has_come.wait();
    assert_eq!(client.body(&head).unwrap(), LAST_EVENT.as_bytes());
    let after = jiff::Timestamp::now().as_millisecond();
    proxy.stop();

    let line = &log.lines()[0];
    let time = |key: &str| {
        line[key]
            .as_str()
            .unwrap()
            .parse::<Time>()
            .unwrap()
            .unix_millis()
    };
    let [start, first, end] = ["timestamp", "first_token", "end"].map(time);
    let pause = PAUSE.as_millis() as i64;
    assert!(
        before <= start && start + pause <= first && first + pause <= end && end <= after,
        "{line}"
    );
    assert_eq!(log.tokens()["output"], 200);
}

#[test]
fn errors_and_redirects_pass_and_are_not_billed() {
    let upstream = serve(|request, wire| {
        let status = request
            .head
            .lines()
            .find_map(|it| it.strip_prefix("x-status: "));
        let head = format!("HTTP/1.1 {} Any\nlocation: /elsewhere", status.unwrap());
        wire.send(&head, Some(b"the key SECRET is wrong"));
    });
    let log = Log::new();
    let proxy = log.record(upstream);
    for status in [307, 401, 529] {
        let response = call(&proxy, &format!("{POST}\nx-status: {status}"), REQUEST);
        assert_has(&response.head, &format!("HTTP/1.1 {status} "));
        assert_eq!(response.body, b"the key SECRET is wrong");
    }
    assert_has(&proxy.stop(), "3 calls had no bill");
    assert_eq!(
        log.lines()[1]["response"],
        json!({"error": {"status": 401}})
    );
}

#[test]
fn other_calls_pass_and_are_not_logged() {
    let upstream = serve(|request, wire| wire.send(OK, Some(&request.body)));
    let log = Log::new();
    let proxy = log.record(upstream);
    for (head, body) in [
        ("GET /openai/v1/models HTTP/1.1", &b""[..]),
        ("POST /anthropic/v1/messages/count_tokens HTTP/1.1", REQUEST),
        (
            "POST /openai/v1/files HTTP/1.1\ncontent-type: multipart/form-data",
            b"\xff\x00",
        ),
    ] {
        assert_eq!(call(&proxy, head, body).body, body);
    }
    assert_has(&proxy.stop(), "Recorded 0 calls.");
    assert_eq!(log.lines().len(), 0);
}

#[test]
fn a_websocket_is_refused_so_that_the_client_falls_back() {
    let log = Log::new();
    let proxy = log.record(plain_server());
    let head = "GET /openai/v1/responses HTTP/1.1\nconnection: Upgrade\nupgrade: WebSocket";
    assert_has(&call(&proxy, head, b"").head, "HTTP/1.1 426 ");
}

#[test]
fn a_request_cannot_choose_its_server() {
    let other = serve(|_, wire| wire.send(OK, Some(b"the other server")));
    let log = Log::new();
    let proxy = log.record(plain_server());
    assert!(proxy.address.ip().is_loopback());
    for head in [
        format!("POST http://{other}/v1/messages HTTP/1.1\nhost: {other}"),
        format!("POST //{other}/v1/messages HTTP/1.1"),
    ] {
        assert_eq!(call(&proxy, &head, REQUEST).body, REPLY);
    }
}

#[test]
fn the_networks_proxy_is_used() {
    let gateway = serve(|request, wire| wire.send(OK, Some(request.head.as_bytes())));
    let upstream = plain_server();
    let log = Log::new();
    let mut command = record(&log.path, &format!("http://{upstream}"));
    let proxy = Running::start(command.env("HTTP_PROXY", format!("http://{gateway}")));
    let seen = String::from_utf8(call(&proxy, POST, REQUEST).body).unwrap();
    assert_has(&seen, &format!("POST http://{upstream}/v1/messages "));
}

#[test]
fn a_miss_is_shown_as_it_happens_with_its_cause() {
    let written = br#"{"usage": {"input_tokens": 3, "cache_creation_input_tokens": 2000, "output_tokens": 9}}"#;
    let upstream = serve(|_, wire| wire.send(OK, Some(written)));
    for flags in [&[][..], &["--no-text"]] {
        let log = Log::new();
        let proxy = Running::start(record(&log.path, &format!("http://{upstream}")).args(flags));
        let mut messages = Vec::new();
        for minute in [10, 11] {
            messages.push(json!({"role": "user", "content": "Go on."}));
            let system = format!(
                "It is 09:{minute}.\n\n{}",
                "Follow the private rules.\n".repeat(300)
            );
            let system =
                json!([{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]);
            let body =
                json!({"model": "claude-sonnet-4-6", "system": system, "messages": messages});
            call(
                &proxy,
                &format!("{POST}\nx-session-id: chat-1"),
                body.to_string().as_bytes(),
            );
            messages.push(json!({"role": "assistant", "content": "Yes."}));
        }
        let line = proxy.next_line().unwrap();
        assert_has(&line, "miss: timestamp in clock: ");
        assert_has(&line, "session chat-1");
        assert!(!proxy.stop().contains("miss:"));
        assert_eq!(
            log.lines()[0].to_string().contains("private"),
            flags.is_empty()
        );
    }
}
