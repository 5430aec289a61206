//! Bedrock's model invocation logs.

use super::*;
use crate::support::warning;

fn request_id(call: Call) -> String {
    format!("11111111-0000-4000-8000-00000000000{}", call.number)
}

/// An unstreamed `InvokeModel`, which has its cache counts only in the response's body.
fn invoked(call: Call) -> Value {
    json!({
        "timestamp": call.time(), "accountId": "123456789012", "requestId": request_id(call),
        "operation": "InvokeModel", "modelId": format!("global.anthropic.{CLAUDE}"),
        "requestMetadata": {"sessionId": "chat"},
        "input": {"inputBodyJson": call.body(), "inputTokenCount": 3},
        "output": {"outputBodyJson": call.response(), "outputTokenCount": 20},
        "identity": {"arn": format!("arn:aws:sts::123456789012:assumed-role/shop/host-{}", call.number)},
        "schemaType": "ModelInvocationLog",
    })
}

/// A `Converse` with text delivery off.
fn counted(call: Call) -> Value {
    let input = json!({"inputTokenCount": 3, "cacheReadInputTokenCount": call.read, "cacheWriteInputTokenCount": call.written()});
    let output = json!({"outputTokenCount": 20});
    with(
        invoked(call),
        [
            ("operation", json!("Converse")),
            ("input", input),
            ("output", output),
        ],
    )
}

/// A record whose bodies are in the files `NAME_input.json.gz` and `NAME_output.json.gz`.
fn with_large_bodies(call: Call, name: &str) -> Value {
    let address = |side| json!(format!("s3://logs/10/data/{name}_{side}.json.gz"));
    let places = [
        ("input/inputBodyS3Path", address("input")),
        ("output/outputBodyS3Path", address("output")),
    ];
    with(counted(call), places)
}

#[test]
fn every_delivery_agrees_with_the_request_log_and_together_they_count_once() {
    let scratch = Scratch::new();
    let greeting = "Permissions are correctly set for Amazon Bedrock logs.".to_owned();
    let messages: Vec<String> = [greeting]
        .into_iter()
        .chain(CALLS.map(|call| invoked(call).to_string()))
        .collect();
    let event = |message: &str| json!({"timestamp": 1_781_344_800_000_u64, "message": message});
    let batch = |kind, message| {
        gzip(json!({"messageType": kind, "logEvents": [event(message)]}).to_string())
    };
    let mut subscription = batch(
        "CONTROL_MESSAGE",
        "CWL CONTROL MESSAGE: Checking health of destination Firehose.",
    );
    subscription.extend(messages.iter().flat_map(|it| batch("DATA_MESSAGE", it)));
    let events: Vec<Value> = messages.iter().map(|it| event(it)).collect();
    let timed: String = messages
        .iter()
        .map(|it| format!("2026-06-13T10:20:00.000Z {it}\n"))
        .collect();
    for log in [
        scratch.file("s3.json.gz", gzip(messages[1..].join("\n"))),
        scratch.file("subscription.gz", subscription),
        scratch.file(
            "query.json",
            format!("{:#}", json!({"events": events, "searchedLogStreams": []})),
        ),
        scratch.file("000000.gz", gzip(timed)),
    ] {
        assert_agrees_with_request_log(&log);
    }
    let cost = support::json("cost --by user", scratch.path());
    assert_eq!((tokens(&cost), &cost["warnings"]), (TOTALS, &json!([])));
    assert_eq!(cost["groups"][0]["key"], "shop");
}

#[test]
fn another_services_cloudwatch_log_is_not_bedrocks() {
    let scratch = Scratch::new();
    scratch.lines("s3.json", CALLS.map(invoked));
    scratch.lines("lambda.json", [json!({"logEvents": [{"message": "{}"}]})]);
    assert!(
        warning(&support::json("cost", scratch.path()), "skipped_files").contains("lambda.json")
    );
}

#[test]
fn streams_and_converse_have_their_split_in_the_body() {
    let streamed = |call: Call| {
        let opening = with(call.response(), [("usage/output_tokens", json!(1))]);
        json!([
            {"type": "message_start", "message": opening},
            {"type": "message_delta", "usage": {"output_tokens": 20}},
            {"type": "message_stop", "amazon-bedrock-invocationMetrics": {"invocationLatency": 900, "firstByteLatency": 400}},
        ])
    };
    let conversed = |call: Call| {
        json!({"usage": {
            "inputTokens": 3, "outputTokens": 20, "cacheReadInputTokens": call.read, "cacheWriteInputTokens": call.written(),
            "cacheDetails": [{"ttl": "1h", "inputTokens": call.long}, {"ttl": "5m", "inputTokens": call.short}],
        }})
    };
    for response in [streamed, conversed] {
        let cost = on_rows(
            "cost",
            CALLS.map(|call| with(invoked(call), [("output/outputBodyJson", response(call))])),
        );
        assert_eq!(tokens(&cost), TOTALS);
        assert_lost(&cost, &[]);
    }
}

#[test]
fn large_bodies_are_read_from_beside_the_log_and_are_no_logs_themselves() {
    let scratch = Scratch::new();
    for call in CALLS {
        let id = request_id(call);
        scratch.file(
            &format!("10/data/{id}_input.json.gz"),
            gzip(call.body().to_string()),
        );
        scratch.file(
            &format!("10/data/{id}_output.json"),
            call.response().to_string(),
        );
    }
    let log = scratch.lines(
        "10/log.json",
        CALLS.map(|call| with_large_bodies(call, &request_id(call))),
    );
    assert_agrees_with_request_log(&log);
    let cost = support::json("cost", scratch.path());
    assert_eq!((tokens(&cost), &cost["warnings"]), (TOTALS, &json!([])));
}

#[test]
fn a_large_body_that_is_elsewhere_or_damaged_leaves_the_counts() {
    let scratch = Scratch::new();
    let [above, damaged, _] = CALLS.map(request_id);
    scratch.file(
        &format!("{above}_input.json.gz"),
        gzip(CALLS[0].body().to_string()),
    );
    scratch.file(
        &format!("10/data/{damaged}_input.json.gz"),
        gzip(&CALLS[1].body().to_string()[..500]),
    );
    for name in [format!("../../{above}"), damaged] {
        let log = scratch.lines(
            "10/log.json",
            CALLS.map(|call| with_large_bodies(call, &name)),
        );
        let explained = support::json("explain --strict", log);
        assert_eq!(explained["without_prompts"], 3);
        assert_eq!(causes(&explained), ["cold", "expired"]);
        assert_lost(&explained, &["folder `data`", "count as 5m"]);
    }
}

#[test]
fn without_bodies_the_counts_are_disjoint_and_what_is_lost_is_said() {
    let cost = on_rows(
        "cost",
        CALLS.map(|call| with(counted(call), [("requestMetadata", Value::Null)])),
    );
    assert_eq!(tokens(&cost), [9, 4_100, 2_500, 0, 60]);
    assert_lost(
        &cost,
        &["prompts of some calls", "count as 5m", "requestMetadata"],
    );

    let bare = [
        ("input/inputBodyJson", Value::Null),
        ("output/outputBodyJson", Value::Null),
    ];
    let cost = on_rows("cost", [with(invoked(CALLS[0]), bare)]);
    assert_lost(&cost, &["prompts of some calls", "may be too low"]);
}

#[test]
fn failures_and_embeddings_are_no_calls() {
    let failed = json!({"requestId": "a", "modelId": CLAUDE, "errorCode": "ThrottlingException", "identity": {}});
    let embedding = json!({
        "requestId": "b", "modelId": "amazon.titan-embed-text-v2:0",
        "input": {"inputBodyJson": {"inputText": "tyres"}, "inputTokenCount": 2},
        "output": {"outputBodyJson": {"embedding": [0.5]}},
    });
    let cost = on_rows(
        "cost",
        [failed, embedding].into_iter().chain(CALLS.map(invoked)),
    );
    assert_eq!(tokens(&cost), TOTALS);
    assert!(warning(&cost, "lower_bound").contains("titan-embed"));
    assert!(warning(&cost, "failed_calls").contains("left out"));
}

#[test]
fn the_response_names_the_model_behind_an_applications_profile() {
    let profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3";
    let cost = on_rows(
        "cost --by model",
        [with(invoked(CALLS[0]), [("modelId", json!(profile))])],
    );
    assert_eq!(cost["groups"][0]["key"], CLAUDE);
}
