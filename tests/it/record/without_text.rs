//! A log of hashes and sizes gives the answers that the same log gives with its text.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cachereplay::{Exchange, RequestLog, Time};
use serde_json::{Value, json};

use crate::application::{Application, Layout};
use crate::support::*;

/// Records the calls of a request log again.
fn recorded(lines: &[Value], keeps_text: bool, scratch: &Scratch) -> PathBuf {
    let path = scratch.path().join(format!("{keeps_text}.jsonl"));
    let log = RequestLog::create(&path).unwrap().keep_text(keeps_text);
    for line in lines {
        let start: Time = serde_json::from_value(line["timestamp"].clone()).unwrap_or_default();
        let url = line["url"]
            .as_str()
            .unwrap_or("https://example.com/v1/messages");
        let response = line["response"].as_str().map(str::to_owned);
        let exchange = Exchange::new(url, start, line["request"].to_string())
            .session(line["session"].as_str().unwrap_or_default())
            .response(200, response.unwrap_or(line["response"].to_string()));
        log.write(exchange).unwrap();
    }
    path
}

fn lines_of(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
}

/// The bill is the same, and each what-if is within 1%.
fn assert_agreement(lines: &[Value], name: &str) {
    let scratch = Scratch::new();
    let logs = [true, false].map(|keeps_text| recorded(lines, keeps_text, &scratch));
    let both = |words: &str| logs.each_ref().map(|log| json(words, log));
    let [text, hashed] = both("cost --strict");
    assert_eq!(text["totals"], hashed["totals"], "{name}");

    let clients = |result: Value| {
        let clients = list(&result["clients"]).iter();
        Vec::from_iter(clients.map(|it| it["client"].clone()))
    };
    let [text, hashed] = both("ttl").map(clients);
    assert_eq!(text, hashed, "{name}");

    let rates = |result: Value| {
        let layers = list(&result["layers"]).iter();
        Vec::from_iter(layers.map(|layer| layer["changes"].clone()))
    };
    let [text, hashed] = both("layers").map(rates);
    assert_eq!(text, hashed, "{name}");

    for (words, figure) in [
        ("replay", "/totals/usd"),
        ("replay --ttl 1h", "/totals/usd"),
        ("replay --strategy hermes", "/totals/usd"),
        ("optimize", "/best/usd"),
    ] {
        let [text, hashed] = both(words).map(|it| number(it.pointer(figure).unwrap_or(&it)));
        assert!(
            (hashed - text).abs() <= text * 0.01,
            "{name}, {words}: {hashed}, not {text}"
        );
    }
}

#[test]
fn synthetic_applications_get_the_same_layers_and_what_ifs() {
    let mut styles = HashSet::new();
    for seed in 0..100 {
        let application = Application::generate(seed);
        if application.styles.len() == 1 && styles.insert(application.styles[0] as u8) {
            assert_agreement(
                &application.send(Layout::AsWritten).log,
                &format!("seed {seed}"),
            );
        }
    }
    assert_eq!(styles.len(), 5);
}

#[test]
#[ignore = "needs the real captures"]
fn real_clients_get_the_same_layers_and_what_ifs() {
    let files = walkdir::WalkDir::new(real("clients")).sort_by_file_name();
    let files = files.into_iter().map(|entry| entry.unwrap().into_path());
    let logs = Vec::from_iter(files.filter(|path| path.ends_with("calls.jsonl")));
    assert!(logs.len() >= 10);
    for log in logs {
        assert_agreement(&lines_of(&log), &log.display().to_string());
    }
}

#[test]
#[ignore = "needs the real captures"]
fn real_replies_keep_their_bills() {
    let files = walkdir::WalkDir::new(real("captures")).sort_by_file_name();
    let files = files.into_iter().map(|entry| entry.unwrap().into_path());
    let logs = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let lines = Vec::from_iter(logs.flat_map(|log| lines_of(&log)));
    let scratch = Scratch::new();
    let totals = |log: PathBuf| json("cost", log)["totals"].take();
    let original = totals(scratch.lines("original.jsonl", lines.clone()));
    assert_eq!(totals(recorded(&lines, true, &scratch)), original);
    assert_eq!(totals(recorded(&lines, false, &scratch)), original);
}

#[test]
fn no_text_remains_in_any_shape_of_body() {
    let system = "# ZEBRA (ZEBRA)\nZEBRA: ZEBRA\n<ZEBRA name=\"ZEBRA\" id=\"ZEBRA\">ZEBRA</ZEBRA>\n\
        **ZEBRA**\nZEBRA:\nZEBRA\n```ZEBRA\nZEBRA at 10:47\n[ZEBRA]";
    let data = json!({"ZEBRA": "ZEBRA", "type": "ZEBRA", "text": "ZEBRA", "n": 73_737_373});
    let tool =
        json!({"name": "ZEBRA", "description": "ZEBRA", "input_schema": data, "parameters": data});
    let bodies = [
        json!({"system": system, "tools": [tool], "metadata": data, "stop_sequences": ["ZEBRA"], "messages": [
            {"role": "user", "content": "ZEBRA. ".repeat(400)},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "ZEBRA"},
                {"type": "tool_use", "name": "ZEBRA", "input": data}]},
            {"role": "user", "content": [
                {"type": "tool_result", "content": [{"type": "text", "text": "ZEBRA"}]},
                {"type": "image", "source": {"data": "ZEBRA"}}]}]}),
        json!({"tools": [{"type": "function", "function": tool}], "user": "ZEBRA", "messages": [
            {"role": "system", "content": system},
            {"role": "assistant", "tool_calls": [{"function": {"name": "ZEBRA", "arguments": data.to_string()}}]},
            {"role": "tool", "content": data},
            {"role": "tool", "content": [data, {"role": "ZEBRA", "function": {"ZEBRA@x.com": 1}}]}],
            "ZEBRA": 73_737_373, "extra_body": {"google": data, "prompt_cache_key": "ZEBRA"}}),
        json!({"config": {"system_instruction": system, "labels": data}, "contents": "ZEBRA"}),
        json!({"instructions": system, "text": {"format": {"schema": data}}, "input": [
            {"type": "function_call_output", "output": "ZEBRA"}]}),
        json!({"systemInstruction": {"role": "user", "parts": [{"text": system}]}, "contents": [
            {"role": "model", "parts": [{"functionCall": {"name": "ZEBRA", "args": data}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "ZEBRA", "response": data}}]}]}),
    ];
    let response =
        json!({"content": [{"text": "ZEBRA"}], "metadata": data, "usage": {"input_tokens": 900}});
    let lines = bodies.map(|request| json!({"request": request, "response": response}));
    let scratch = Scratch::new();
    let path = recorded(&lines, false, &scratch);
    let log = fs::read_to_string(&path).unwrap();
    for text in ["zebra", "73737373", "10:47"] {
        assert!(!log.to_lowercase().contains(text), "{log}");
    }
    assert_eq!(json("cost --strict", path)["totals"]["requests"], 5);
}

#[test]
fn a_hash_cannot_stand_for_more_than_a_provider_takes() {
    let line = json!({"hashed_request": {"input": "{abcdef:99999999999}"}});
    let scratch = Scratch::new();
    let message = refusal("cost --strict", scratch.lines("calls.jsonl", [line]));
    assert!(message.contains("over 256 MiB"), "{message}");
}
