//! From an HTTP call to a line of a log.

use std::fs;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use cachereplay::{Exchange, RequestLog, Time};
use serde_json::{Value, json};

use crate::support::*;

const URL: &str = "https://api.anthropic.com/v1/messages";
const START: i64 = 1_780_272_000_000;
const REQUEST: &str =
    r#"{"model":"claude-sonnet-4-6","messages":[{"role":"user","content":"Hi"}]}"#;
/// At Sonnet 4.6's $3 and $15 a million, 1,000 tokens in and 200 out are $0.006.
const USD: f64 = 0.006;

fn call(url: &str) -> Exchange {
    Exchange::new(url, Time::from_unix_millis(START), REQUEST)
}

fn events() -> [Value; 3] {
    [
        json!({"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 1_000, "output_tokens": 1}}}),
        json!({"type": "content_block_delta", "delta": {"text": "a private reply"}}),
        json!({"type": "message_delta", "usage": {"output_tokens": 200}}),
    ]
}

fn stream() -> Vec<u8> {
    let events = events().map(|event| format!("event: any\r\ndata: {event}\r\n\r\n"));
    events.concat().into_bytes()
}

/// The text of a log of one call, and what it cost.
fn logged(exchange: Exchange) -> (String, f64) {
    let scratch = Scratch::new();
    let path = scratch.path().join("calls.jsonl");
    assert!(RequestLog::create(&path).unwrap().write(exchange).unwrap());
    let usd = number(&json("cost --strict", &path)["totals"]["usd"]);
    (fs::read_to_string(path).unwrap(), usd)
}

fn line(exchange: Exchange) -> Value {
    let exchange = exchange.response(200, stream());
    serde_json::from_str(&logged(exchange).0).unwrap()
}

#[test]
fn a_stream_is_billed_in_every_encoding_and_its_text_is_not_kept() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&stream()).unwrap();
    let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    deflate.write_all(&stream()).unwrap();
    // RFC 7932: a 16-bit window, one uncompressed meta-block with its length less one, and an empty last.
    let header = ((stream().len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    let brotli = [&header[..3], &stream(), &[3]].concat();
    for (encoding, body) in [
        ("identity", stream()),
        ("gzip", gzip.finish().unwrap()),
        ("deflate", deflate.finish().unwrap()),
        ("zstd", zstd::encode_all(&stream()[..], 0).unwrap()),
        ("br", brotli),
    ] {
        let exchange = call(URL).response_header("Content-Encoding", encoding);
        let (log, usd) = logged(exchange.response(200, body));
        assert_near(usd, USD, 1e-9);
        assert!(!log.contains("private"), "{log}");
    }
}

#[test]
fn bedrocks_frames_are_read() {
    let frame = |event: Value| {
        let payload = json!({"bytes": BASE64_STANDARD.encode(event.to_string())}).to_string();
        let headers = b"\x0b:event-type\x07\x00\x05chunk";
        let lengths = [16 + headers.len() + payload.len(), headers.len(), 0];
        let prelude = lengths.map(|length| (length as u32).to_be_bytes()).concat();
        [&prelude, &headers[..], payload.as_bytes(), &[0; 4]].concat()
    };
    let url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/global.anthropic.claude-sonnet-4-6/invoke-with-response-stream";
    let (log, usd) = logged(call(url).response(200, events().map(frame).concat()));
    assert_near(usd, USD, 1e-9);
    assert!(log.contains(url), "{log}");
}

#[test]
fn only_calls_to_a_model_are_logged() {
    let scratch = Scratch::new();
    let log = RequestLog::create(scratch.path().join("calls.jsonl")).unwrap();
    let is_logged = |path: &str, response: &str| {
        let exchange = call(&format!("https://example.com{path}"));
        log.write(exchange.response(200, response)).unwrap()
    };
    assert!(!is_logged(
        "/v1/messages/count_tokens",
        r#"{"input_tokens":9}"#
    ));
    assert!(!is_logged(
        "/v1/embeddings",
        r#"{"usage":{"prompt_tokens":9}}"#
    ));
    assert!(is_logged(
        "/own/path",
        r#"{"usage":{"prompt_tokens":9,"completion_tokens":1}}"#
    ));
    // Fetching a stored response shows its usage again.
    let fetch = Exchange::new(
        "https://example.com/v1/responses/resp_1",
        Time::default(),
        "",
    );
    assert!(!log.write(fetch.response(200, stream())).unwrap());
}

#[test]
fn no_key_is_kept() {
    let mcp = json!({"type": "mcp", "server_url": "https://SECRET", "headers": {"x": "SECRET"}});
    let function =
        json!({"name": "f", "input_schema": {"properties": {"api_key": {"type": "string"}}}});
    let body = json!({
        "model": "claude-sonnet-4-6", "messages": [],
        "mcp_servers": [{"url": "https://example.com/SECRET", "authorization_token": "SECRET"}],
        "tools": [mcp, function, {"retrieval": {"auth": "SECRET"}}],
        "input": [{"type": "additional_tools", "tools": [mcp]}],
        "aws_session_token": "SECRET", "fallbacks": [{"api_key": "SECRET"}],
        "extra_body": {"api_key": "SECRET", "prompt_cache_key": "k"},
        "config": {"http_options": {"headers": {"x": "SECRET"}}},
        "client_metadata": {"token": "SECRET"},
    });
    let url = "https://me:SECRET@example.com/SECRET/lowercase/v1/messages?key=SECRET";
    let exchange = Exchange::new(url, Time::default(), body.to_string())
        .request_header("x-api-key", "SECRET")
        .response(401, r#"{"error":{"message":"Incorrect key: SECRET"}}"#);
    let scratch = Scratch::new();
    let path = scratch.path().join("calls.jsonl");
    RequestLog::create(&path).unwrap().write(exchange).unwrap();
    let line = read_json(&path);
    assert!(!line.to_string().contains("SECRET"), "{line}");
    assert_eq!(line["url"], "https://example.com/-/-/v1/messages");
    assert_eq!(line["request"]["tools"][1], function);
    assert_eq!(
        line["request"]["extra_body"],
        json!({"prompt_cache_key": "k"})
    );
    assert_eq!(line["response"], json!({"error": {"status": 401}}));
}

#[test]
fn a_path_keeps_what_the_reader_needs() {
    for path in [
        "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-sonnet-4-6:rawPredict",
        "/openai/deployments/mine/chat/completions",
        "/model/arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6/converse",
        "/v1internal:streamGenerateContent",
    ] {
        let url = format!("https://example.com{path}");
        assert_eq!(line(call(&url))["url"], url);
    }
}

#[test]
fn sessions_come_from_the_clients_headers() {
    let named = |headers: &[(&str, &str)]| {
        let add = |call: Exchange, &(name, value): &(&str, &str)| call.request_header(name, value);
        let line = line(headers.iter().fold(call(URL), add));
        json!([line["session"], line["agent"]])
    };
    assert_eq!(named(&[("X-Session-Id", "a")]), json!(["a", null]));
    assert_eq!(
        named(&[("session-id", "a"), ("thread-id", "a")]),
        json!(["a", null])
    );
    assert_eq!(
        named(&[("session-id", "a"), ("thread-id", "b")]),
        json!(["a", "b"])
    );
    let ours = [
        ("x-cachereplay-session", "mine"),
        ("x-claude-code-session-id", "a"),
    ];
    assert_eq!(named(&ours), json!(["mine", null]));
}

#[test]
fn a_slow_whole_response_does_not_show_its_first_token() {
    let late = call(URL).first_byte(Time::from_unix_millis(START + 9_000));
    assert_eq!(
        line(late.clone())["first_token"],
        "2026-06-01T00:00:09.000Z"
    );
    let (log, _) = logged(late.response(200, events()[0]["message"].to_string()));
    assert!(!log.contains("first_token"), "{log}");
}

#[test]
fn a_log_is_continued_after_a_torn_line_and_another_file_is_left_alone() {
    let scratch = Scratch::new();
    let path = scratch.file("calls.jsonl", r#"{"request":{"model":"cla"#);
    let log = RequestLog::create(&path).unwrap();
    log.write(call(URL).response(200, stream())).unwrap();
    assert_near(number(&json("cost", &path)["totals"]["usd"]), USD, 1e-9);

    let other = scratch.file("strategy.toml", "version = 1\n");
    let error = RequestLog::create(&other).unwrap_err().to_string();
    assert!(error.contains("is not a request log"), "{error}");
    assert_eq!(fs::read_to_string(other).unwrap(), "version = 1\n");
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_log() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    let path = scratch.path().join("calls.jsonl");
    drop(RequestLog::create(&path).unwrap());
    assert_eq!(
        fs::metadata(path).unwrap().permissions().mode() & 0o777,
        0o600
    );
}
