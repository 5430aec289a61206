//! The Collector's framings, and the limits on them.

use serde_json::json;

use super::spans::*;
use super::*;

fn framed(requests: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let frame = |request: Vec<u8>| [&(request.len() as u32).to_be_bytes()[..], &request].concat();
    requests.into_iter().flat_map(frame).collect()
}

fn zstd(bytes: Vec<u8>) -> Vec<u8> {
    zstd::encode_all(&bytes[..], 1).unwrap()
}

#[test]
fn every_framing_gives_the_same_bill_session_and_prompt() {
    let scratch = Scratch::new();
    let protobuf = || turn().map(|span| span.protobuf());
    let lines = || turn().map(|span| span.json().to_string().into_bytes());
    let indented = turn().map(|span| format!("{:#}", span.json()));
    for (name, bytes) in [
        ("lines", sample_lines().into_bytes()),
        ("indented", indented.concat().into_bytes()),
        ("list", format!("[{}]", indented.join(",")).into_bytes()),
        ("lengths", framed(protobuf())),
        ("bare", protobuf().concat()),
        ("zstd-frames", framed(protobuf().map(zstd))),
        ("zstd-json", framed(lines().map(zstd))),
        ("zstd-whole", zstd(framed(protobuf()))),
    ] {
        let file = scratch.file(name, bytes);
        assert_eq!(billed(&file), SAMPLE_BILL, "{name}");
        assert_eq!(sessions(&file), ["s"], "{name}");
        assert_eq!(json("explain", &file)["without_prompts"], 0, "{name}");
    }
}

#[test]
fn the_spans_of_one_trace_may_lie_in_files_of_different_kinds_and_more_than_once() {
    let scratch = Scratch::new();
    let [inner, call, root] = turn();
    scratch.file("a.pb", framed([root.protobuf(), call.protobuf()]));
    scratch.spans("b.jsonl", [inner, call]);
    assert_eq!(billed(scratch.path()), SAMPLE_BILL);
    assert_eq!(sessions(scratch.path()), ["s"]);
}

#[test]
fn a_log_record_in_protobuf_is_told_from_a_span() {
    let name = json!({"event.name": "gen_ai.client.inference.operation.details"});
    let mut attributes = with(chat([3, 100, 0, 7]), name);
    attributes["gen_ai.operation.name"].take();
    let scratch = Scratch::new();
    let file = scratch.file("logs.pb", event(OTEL, 2, 5, attributes).protobuf());
    assert_eq!(billed(file), (1, [3, 100, 0, 0, 7]));
}

#[test]
fn a_file_that_ends_inside_a_request_keeps_the_requests_before() {
    let scratch = Scratch::new();
    let whole = turn().map(|span| span.protobuf());
    for bytes in [framed(whole.clone()), whole.concat()] {
        let result = json("cost", scratch.file("cut.pb", &bytes[..bytes.len() - 5]));
        assert_eq!(counts(&result["totals"]), SAMPLE_BILL);
        let message = warning(&result, "unreadable");
        assert!(
            message.contains("cut.pb:3: the file ends inside"),
            "{message}"
        );
    }
}

#[test]
fn a_request_that_unpacks_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    let [inner, ..] = turn();
    let bomb = zstd(vec![b'{'; 129 << 20]);
    let result = json(
        "cost",
        scratch.file("bomb", framed([inner.protobuf(), bomb])),
    );
    assert!(warning(&result, "unreadable").contains("the limit of 128 MiB"));
}

#[test]
fn nesting_past_the_limit_costs_protobuf_its_request_and_json_its_prompt() {
    let deep = (0..60).fold(json!("x"), |inner, _| json!([inner]));
    let attributes = with(chat([5, 0, 0, 1]), json!({"gen_ai.input.messages": deep}));
    let deep = span(OTEL, 9, 0, 0, attributes);
    let scratch = Scratch::new();
    let [inner, ..] = turn();
    let result = json(
        "cost",
        scratch.file("deep.pb", framed([inner.protobuf(), deep.protobuf()])),
    );
    assert!(warning(&result, "bad_lines").contains("deep.pb:2: protobuf is nested deeper"));

    let result = json("cost", scratch.spans("deep.jsonl", [deep]));
    assert_eq!(counts(&result["totals"]), (1, [5, 0, 0, 0, 1]));
    assert!(warning(&result, "not_recorded").contains("uncut prompts"));
}

#[test]
fn a_bad_count_costs_only_its_span() {
    let mut batch = span(OTEL, 1, 0, 0, chat([5, 0, 0, 1])).json();
    let bad = with(chat([0; 4]), json!({"gen_ai.usage.input_tokens": "many"}));
    let bad = span(OTEL, 2, 0, 0, bad).json();
    let groups = batch["resourceSpans"].as_array_mut().unwrap();
    groups.insert(0, bad["resourceSpans"][0].clone());
    let result = json("cost", Scratch::new().lines("batch.jsonl", [batch]));
    assert_eq!(counts(&result["totals"]), (1, [5, 0, 0, 0, 1]));
    let message = warning(&result, "bad_lines");
    assert!(message.contains("batch.jsonl:1: `gen_ai.usage.input_tokens` is not a token count"));
}

#[test]
fn parents_that_form_a_circle_end_no_run() {
    let spans = [
        span(OTEL, 1, 2, 0, chat([5, 0, 0, 1])),
        span("app", 2, 1, 0, json!({})),
    ];
    assert_eq!(billed(Scratch::new().spans("circle.jsonl", spans)).0, 1);
}
