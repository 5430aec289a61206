//! HAR files and JSON lists, which are read an entry at a time.

use super::*;

/// Call number `n` has 10 to the power `n` output tokens, so a total shows which calls were read.
fn logged(n: u32) -> Value {
    let usage = json!({"input_tokens": 5, "output_tokens": 10_u64.pow(n)});
    json!({
        "timestamp": 1_790_000_000 + n,
        "request": {"model": CLAUDE, "messages": [says("user", "a \"]}\" \\")]},
        "response": {"id": format!("msg_{n}"), "usage": usage},
    })
}

fn entry(n: u32) -> Value {
    let call = logged(n);
    let body = json!({"text": call["request"].to_string()});
    json!({
        "startedDateTime": format!("2026-06-01T12:00:0{n}Z"),
        "request": {"method": "POST", "url": "https://api.anthropic.com/v1/messages", "postData": body},
        "response": {"status": 200, "content": {"text": call["response"].to_string()}},
    })
}

/// What stands before the entries, an entry, and what stands after them.
type Format = (&'static str, fn(u32) -> Value, &'static str);

const FORMATS: [Format; 2] = [
    ("[", logged, "]"),
    (
        r#"{"log": {"pages": [{"entries": [1]}], "creator": {"entries": []}, "entries": ["#,
        entry,
        r#"], "comment": "}"}, "entries": [2]}"#,
    ),
];

/// The output tokens of a file, and the whole result.
fn cost(text: String) -> (u64, Value) {
    let result = support::json("cost", Scratch::new().file("calls.json", text));
    (counts(&result["totals"]["tokens"])[4], result)
}

#[test]
fn a_bad_entry_costs_only_itself_and_is_named_by_its_line() {
    for (before, entry, after) in FORMATS {
        let [first, last] = [0, 2].map(entry);
        for bad in [r#"{"request": 7}"#, r#"{"request": tru}"#] {
            let (output, result) = cost(format!("{before}\n{first},\n\n{bad},\n{last}\n{after}"));
            assert_eq!(output, 101);
            assert!(support::warning(&result, "bad_lines").contains("calls.json:4: "));
        }
    }
}

#[test]
fn a_file_that_is_cut_off_gives_its_whole_entries_and_a_warning() {
    for (before, entry, _) in FORMATS {
        let [first, second, third] = [0, 1, 2].map(|n| entry(n).to_string());
        for end in ["", ",", &format!(",\n{}", &third[..60])] {
            let text = format!("{before}\n{first},\n{second}{end}");
            let (output, result) = cost(text.clone());
            assert_eq!(output, 11);
            let warning = support::warning(&result, "unreadable");
            assert!(warning.contains("the file ends inside"), "{warning}");
            let refusal = support::refusal("cost --strict", Scratch::new().file("a.json", text));
            assert!(refusal.contains("the file ends inside"), "{refusal}");
        }
    }
}

#[test]
fn entries_on_one_line_are_read_across_chunks() {
    for (before, entry, after) in FORMATS {
        let padded = |n| with(&entry(n), json!({"_padding": text("x", 50_000)})).to_string();
        let entries = Vec::from_iter((0..6).map(padded)).join(",");
        let (output, result) = cost(format!("{before}{entries}{after}"));
        assert_eq!(output, 111_111);
        assert_eq!(list(&result["warnings"]), [] as [Value; 0]);
    }
}

#[test]
fn an_archive_without_entries_is_named() {
    let file = r#"{"log": {"version": "1.2"}}"#;
    let refusal = support::refusal("cost --strict", Scratch::new().file("calls.har", file));
    assert!(refusal.contains("a list under `log.entries`"), "{refusal}");
}
