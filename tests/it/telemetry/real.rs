//! One conversation in every form of telemetry, most of them from the real producers.

use super::*;

#[test]
#[ignore = "needs the real data"]
#[cfg(feature = "polars")]
fn every_form_gives_its_known_totals_and_sessions() {
    let expected = read_json(&real("telemetry/expected.json"));
    for (form, expected) in expected.as_object().unwrap() {
        let path = real(&format!("telemetry/{form}"));
        let totals =
            counts(&serde_json::json!({"requests": expected["requests"], "tokens": expected}));
        assert_eq!(billed(&path), totals, "{form}");
        // A replay shows a bill only where that has cache counts.
        let replayed = json("replay --strict", &path)["billed"].take();
        if form.starts_with("genai-older") {
            assert_eq!(replayed, Value::Null);
        } else {
            assert_eq!(counts(&replayed), totals, "{form}");
        }
        match expected["sessions"].as_u64() {
            Some(count) => assert_eq!(sessions(&path).len() as u64, count, "{form}"),
            None => assert!(run("cost", &path).stderr.contains("session"), "{form}"),
        }
    }
}

/// What `ttl` recommends for Claude's calls, and what each TTL would save.
fn advice(path: &std::path::Path) -> (Value, [f64; 2]) {
    let result = json("ttl", path);
    let mut clients = list(&result["clients"]).iter();
    let claude = clients.find(|client| client["ttls"][1] == "1h").unwrap();
    let saving = |name| {
        let mut options = list(&claude["options"]).iter();
        options
            .find(|it| it["name"] == name)
            .map_or(f64::NAN, |it| number(&it["saving_usd"]))
    };
    (
        claude["recommended"].clone(),
        ["5m", "keep-alive"].map(saving),
    )
}

#[test]
#[ignore = "needs the real data"]
fn forms_with_whole_prompts_agree_with_the_request_log() {
    let log = real("telemetry/request-log/calls.jsonl");
    let (recommended, savings) = advice(&log);
    let with_split = [
        "ai-sdk/5.jsonl.gz",
        "ai-sdk/6.jsonl",
        "ai-sdk/7-all-options.jsonl.gz",
        "ai-sdk/7-legacy.jsonl.gz",
        "anthropic-sdk",
        "bedrock/s3",
        "langfuse-sdk/langchain.jsonl.gz",
        "langfuse/blob-langchain",
        "langfuse/blob-legacy",
        "langsmith-sdk",
        "langsmith/runs-langchain.jsonl.gz",
        "langsmith/runs.jsonl",
        "logfire/version-1.jsonl.gz",
        "logfire/version-2.jsonl",
        "openinference/spans.jsonl",
        "pydantic-ai/spans.jsonl",
        "pydantic-ai/three-layers.jsonl.gz",
    ];
    for form in with_split {
        let path = real(&format!("telemetry/{form}"));
        assert_eq!(losses(&path), losses(&log), "{form}");
        let (own, own_savings) = advice(&path);
        assert_eq!(own, recommended, "{form}");
        // The ids of some of Bedrock's models carry a surcharge of a tenth.
        let share = if form.starts_with("bedrock") {
            0.11
        } else {
            0.03
        };
        for (own, expected) in own_savings.into_iter().zip(savings) {
            assert_near(own, expected, share);
        }
    }
    // These lose that the system prompt is cached for an hour, which its late read then gives away.
    for form in [
        "ai-sdk/7.jsonl",
        "genai/events",
        "genai/spans.jsonl",
        "langfuse/ui-export.csv",
        "openllmetry/0.62.jsonl",
    ] {
        let path = real(&format!("telemetry/{form}"));
        assert_eq!(losses(&path), losses(&log), "{form}");
        assert_eq!(advice(&path).0, Value::Null, "{form}");
    }
}
