//! Recording breaks no call, and a broken call is still recorded.

use std::io::ErrorKind;
use std::net::{Shutdown, TcpListener};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use super::*;

/// A client that has had the first event of its stream, and the head of the response.
fn in_mid_stream(proxy: &Running) -> (Wire, String) {
    let mut client = Wire::to(proxy.address);
    client.send(POST, Some(REQUEST));
    let head = client.head().unwrap();
    assert_eq!(client.chunk().unwrap(), FIRST_EVENT.as_bytes());
    (client, head)
}

/// A server that sends one event and waits. It reports how each wait ended.
fn stalling_server() -> (SocketAddr, mpsc::Receiver<ErrorKind>) {
    let (ended, endings) = mpsc::channel();
    let address = serve(move |_, wire| {
        wire.send(OK, None);
        wire.send_chunk(FIRST_EVENT);
        let _ = ended.send(wire.head().unwrap_err().kind());
    });
    (address, endings)
}

#[test]
fn an_upstream_that_dies_in_mid_stream_breaks_the_clients_stream_too() {
    let upstream = serve(|_, wire| {
        wire.send(OK, None);
        wire.send_chunk(FIRST_EVENT);
        wire.socket().shutdown(Shutdown::Both).unwrap();
    });
    let log = Log::new();
    let proxy = log.record(upstream);
    for _ in 0..2 {
        let (mut client, head) = in_mid_stream(&proxy);
        assert_eq!(
            client.body(&head).unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );
    }
    assert_has(
        &proxy.stop(),
        "warning: a reply was cut off: the upstream broke off",
    );
    assert_eq!(log.tokens()["uncached"], 2_000);
}

#[test]
fn a_client_that_dies_in_mid_stream_ends_the_upstreams_call_too() {
    let (upstream, endings) = stalling_server();
    let log = Log::new();
    let proxy = log.record(upstream);
    drop(in_mid_stream(&proxy));
    assert_eq!(endings.recv().unwrap(), ErrorKind::UnexpectedEof);
    assert_has(
        &proxy.stop(),
        "warning: a reply was cut off: the client hung up",
    );
    assert_eq!(log.tokens()["uncached"], 1_000);
}

#[test]
fn an_interrupt_loses_neither_finished_calls_nor_one_under_way() {
    let log = Log::new();
    let proxy = log.record(plain_server());
    thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| call(&proxy, POST, REQUEST));
        }
    });
    assert_has(&proxy.stop(), "Recorded 40 calls");

    let proxy = log.record(stalling_server().0);
    let _client = in_mid_stream(&proxy);
    assert_has(&proxy.stop(), "Recorded 1 call,");
    assert_eq!(log.tokens()["uncached"], 40 * 100_000 + 1_000);
}

#[test]
fn an_upstream_that_does_not_answer_gives_502_without_the_key() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    let log = Log::new();
    let proxy = log.record(upstream);
    let response = call(&proxy, "POST /v1/messages?key=SECRET HTTP/1.1", REQUEST);
    assert_has(&response.head, "HTTP/1.1 502 ");
    for text in [String::from_utf8(response.body).unwrap(), proxy.stop()] {
        assert_has(
            &text,
            &format!("http://{upstream}/v1/messages did not answer"),
        );
        assert!(!text.contains("SECRET"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_gets_one_warning_and_calls_go_on() {
    let upstream = format!("http://{}", plain_server());
    let proxy = Running::start(&mut record(Path::new("/dev/full"), &upstream));
    for _ in 0..3 {
        assert_eq!(call(&proxy, POST, REQUEST).body, REPLY);
    }
    let said = proxy.stop();
    assert_eq!(
        said.matches("warning: cannot write /dev/full: No space")
            .count(),
        1,
        "{said}"
    );
    assert_has(&said, "3 calls could not be logged.");
}

#[test]
fn a_body_that_cannot_be_parsed_passes_with_a_warning() {
    let upstream = serve(|request, wire| wire.send(OK, Some(&request.body)));
    let log = Log::new();
    let proxy = log.record(upstream);
    for body in [
        &b"{\"model\": PRIVATE"[..],
        b"\xff",
        br#"{"messages": [{"content": "x"}]}"#,
    ] {
        assert_eq!(call(&proxy, POST, body).body, body);
    }
    let said = proxy.stop();
    assert_has(&said, "was not logged: its request is not JSON");
    assert_has(&said, "was not logged: its request is not UTF-8");
    assert_has(&said, "a message has no `role`");
    assert!(!said.contains("PRIVATE"));
}
