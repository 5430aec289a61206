//! Timelines, and logs that hold nothing but fingerprints.

use super::*;
use crate::support::{refusal, run, warning};

fn changes(result: &Value) -> Value {
    list(&result["timeline"])
        .iter()
        .map(|step| step["changed"].clone())
        .collect()
}

#[test]
fn a_fingerprint_is_the_start_of_the_sha_256_of_the_text() {
    let ask = json!([{"role": "user", "content": "Hello"}]);
    let line =
        json!({"session": "s", "request": {"model": MODEL, "system": "abc", "messages": ask}});
    // The first example of FIPS 180.
    assert_eq!(
        on_lines("explain --session s", [line])["timeline"][0]["fingerprints"],
        json!({"prefix": "ba7816bf8f01", "layers": {"identity": "ba7816bf8f01"}})
    );
}

#[test]
fn a_timeline_marks_the_layer_that_changed() {
    let mut lines = changed(|request| request["tools"][0] = tool("look"));
    lines.extend(["sa", "other"].map(|session| delayed(marked(bare(session, 0)), 200)));
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", lines);
    let result = support::json("explain --session s", &log);
    assert_eq!(changes(&result), json!([[], [], [], ["tools"], []]));
    assert_eq!(result["timeline"][3]["cause"], "tools_changed");
    assert!(run("explain --session s", &log).stdout.contains("* tools"));
    assert_eq!(support::json("explain --session oth", &log)["requests"], 1);
    assert!(refusal("explain --session x", &log).contains("other, s, sa"));
}

/// Five lines, in which the fingerprint of `layer` changes at the fourth.
fn hashes(layer: &str, is_nested: bool) -> Vec<Value> {
    let line = |turn: usize| {
        let hash = |(name, number): (&str, usize)| {
            let is_new = turn >= 3 && (name == layer || name == "prefix");
            (
                format!("{name}Fingerprint"),
                Value::from(format!("{number}{:011}", u8::from(is_new))),
            )
        };
        let names = ["prefix", "identity", "tools", "context", "memory"].into_iter();
        let hashes: Value = names.zip(0..).map(hash).collect();
        let mut line = if is_nested {
            json!({"debug": hashes})
        } else {
            hashes
        };
        (line["timestamp"], line["sessionId"]) = ((1_790_000_000 + 30 * turn).into(), "s".into());
        (line["id"], line["model"]) = (format!("s-{turn}").into(), MODEL.into());
        line
    };
    (0..5).map(line).collect()
}

#[test]
fn a_log_of_fingerprints_names_the_layer() {
    for (layer, cause) in [
        ("tools", "tools_changed"),
        ("identity", "layer_changed"),
        ("context", "layer_changed"),
        ("memory", "layer_changed"),
        ("prefix", "layer_changed"),
    ] {
        for is_nested in [false, true] {
            let result = on_lines("explain --session s", hashes(layer, is_nested));
            assert_eq!(named(&result), [format!("s-3 {cause} {layer}")]);
            assert_eq!(faults(&result)[0]["also"], json!([]));
            assert_eq!(changes(&result), json!([[], [], [], [layer], []]));
            assert_eq!(
                result["timeline"][3]["fingerprints"]["prefix"],
                "000000000001"
            );
            assert!(warning(&result, "fingerprints_only").contains("no sizes"));
        }
    }
}

#[test]
fn a_bill_beside_the_fingerprints_gives_the_loss() {
    let mut lines = hashes("memory", true);
    for (turn, line) in lines.iter_mut().enumerate() {
        let size = 20_000 + 500 * turn;
        let read = if [0, 1, 3].contains(&turn) {
            0
        } else {
            size - 500
        };
        line["usage"] = json!({
            "input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": size - read,
        });
    }
    let result = explain(lines);
    assert_eq!(
        named(&result),
        ["s-1 unexplained -", "s-3 layer_changed memory"]
    );
    assert_eq!(faults(&result)[1]["lost_tokens"], 21_000);
}

#[test]
fn a_line_without_a_fingerprint_is_named() {
    let lines = [
        json!({"prefixFingerprint": "ab"}),
        json!({"toolsFingerprint": []}),
        json!({"level": "info"}),
    ];
    let result = support::json("explain", Scratch::new().lines("app.log", lines));
    let message = warning(&result, "bad_lines");
    assert!(
        message.contains(":2: `toolsFingerprint`")
            && message.contains(":3: expected a fingerprint")
    );
}
