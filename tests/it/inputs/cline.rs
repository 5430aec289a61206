use serde_json::{Value, json};

use super::*;

fn question(seconds: u64, text: &str) -> Value {
    json!({"role": "user", "ts": at(seconds), "content": [{"type": "text", "text": text}]})
}

fn reply(seconds: u64, [input, read, write]: [u64; 3]) -> Value {
    json!({"id": format!("cline-{seconds}"), "role": "assistant", "ts": at(seconds), "content": [],
        "modelInfo": {"id": SONNET, "provider": "anthropic"},
        "metrics": {"inputTokens": input, "cacheReadTokens": read, "cacheWriteTokens": write, "outputTokens": 70}})
}

fn messages(id: &str, messages: Value) -> Value {
    json!({"version": 1, "updated_at": at(0), "agent": "lead", "sessionId": id, "messages": messages})
}

/// A question, a step of a tool loop, and another question.
pub fn session() -> Value {
    let result = json!({"type": "tool_result", "name": "read_files", "content": "text"});
    let list = json!([
        question(0, "Hi"),
        reply(5, [6_010, 0, 6_000]),
        {"role": "user", "ts": at(20), "content": [result]},
        reply(25, [6_310, 6_000, 300]),
        question(60, "More"),
        reply(65, [3_010, 0, 3_000]),
    ]);
    messages("c1", list)
}

pub const TOTALS: (u64, [u64; 5]) = (3, [30, 6_000, 9_300, 0, 210]);

fn manifest(metadata: Value) -> String {
    json!({"session_id": "c1", "pid": 1, "started_at": at(0), "cwd": "/shop", "metadata": metadata})
        .to_string()
}

#[test]
fn a_sessions_folder_gives_its_project_its_subagents_and_its_last_compaction() {
    let scratch = Scratch::new();
    scratch.file("c1/c1.messages.json", format!("{:#}", session()));
    let sums = json!({"usage": {"inputTokens": 15_330, "outputTokens": 210}});
    scratch.file("c1/c1.json", manifest(sums));
    let kept = json!({"source_message_count": 4, "messages": [reply(25, [6_310, 6_000, 300])]});
    scratch.file("c1/c1.compaction.json", kept.to_string());
    let own = json!([question(6, "Look"), reply(10, [2_000, 0, 0])]);
    let own = messages("c1__agent_1", own);
    scratch.file("c1/agent_1.messages.json", own.to_string());

    let result = json("cost --strict --by project,session", scratch.path());
    assert_eq!(
        counts(item(&result["groups"], "key", "/shop, c1")),
        (4, [2_030, 6_000, 9_300, 0, 280])
    );
    assert!(warning(&result, "lower_bound").contains("Cline's compactions"));
    assert!(!warns(&result, "skipped_files"));
    assert_eq!(
        roles(scratch.path()),
        ["turn", "subagent", "step", "turn compacted"]
    );
}

#[test]
fn what_a_session_imported_counts_only_where_it_came_from() {
    let last_call = (1, [10, 0, 3_000, 0, 70]);
    let scratch = Scratch::new();
    let file = scratch.file("c1/c1.messages.json", session().to_string());
    let import = json!({"importedFrom": {"tool": "codex", "importedAt": at(30)}});
    scratch.file("c1/c1.json", manifest(import));
    assert_eq!(billed(&file), last_call);

    let mut resumed = session();
    resumed["messages"][4] = question(60, "Warning: this is a legacy conversation, which");
    let result = json("cost", scratch.file("c2/c2.json", resumed.to_string()));
    assert_eq!(counts(&result["totals"]), last_call);
    assert!(warns(&result, "fork"));
}

fn said(seconds: u64, say: &str, text: Value) -> Value {
    json!({"ts": at(seconds), "type": "say", "say": say, "text": text.to_string()})
}

fn counted([input, read, write]: [u64; 3]) -> Value {
    json!({"tokensIn": input, "cacheReads": read, "cacheWrites": write, "tokensOut": 50})
}

/// Two calls, the second of which reads the 1,000 tokens that the first wrote.
fn task(inputs: [u64; 2]) -> [Value; 3] {
    [
        said(0, "task", "Hi".into()),
        said(1, "api_req_started", counted([inputs[0], 0, 1_000])),
        said(9, "api_req_started", counted([inputs[1], 1_000, 0])),
    ]
}

pub fn clines_task(provider: &str, inputs: [u64; 2]) -> Value {
    let stamp = |mut entry: Value| {
        entry["modelInfo"] = json!({"providerId": provider, "modelId": SONNET});
        entry
    };
    task(inputs).map(stamp).into_iter().collect()
}

pub const TASK_TOTALS: (u64, [u64; 5]) = (2, [20, 1_000, 1_000, 0, 100]);

#[test]
fn whether_a_tasks_input_holds_the_cached_tokens_follows_from_its_provider_or_its_counts() {
    let cases = [
        ("anthropic", [1_010, 1_010], 2_020, false),
        ("openai", [1_010, 1_010], 20, false),
        // The second count is less than what it read, so the first leaves out the cache too.
        ("other", [1_010, 10], 1_020, false),
        ("other", [1_010, 1_010], 20, true),
    ];
    for (provider, inputs, uncached, is_assumed) in cases {
        let text = clines_task(provider, inputs).to_string();
        let result = json("cost", Scratch::new().file("ui_messages.json", text));
        let expected = (2, [uncached, 1_000, 1_000, 0, 100]);
        assert_eq!(counts(&result["totals"]), expected, "{provider}");
        assert_eq!(warns(&result, "input_meaning"), is_assumed, "{provider}");
    }
}

#[test]
fn an_older_task_of_clines_has_its_model_in_its_metadata() {
    let scratch = Scratch::new();
    let mut entries = task([10, 10]);
    entries[0]["conversationHistoryIndex"] = (-1).into();
    let file = scratch.file("t1/ui_messages.json", json!(entries).to_string());
    let used = |seconds, model| json!({"ts": at(seconds), "model_id": model, "model_provider_id": "anthropic"});
    let metadata = json!({"model_usage": [used(0, SONNET), used(8, "claude-haiku-4-5")]});
    scratch.file("t1/task_metadata.json", metadata.to_string());
    let groups = &json("cost --by model", file)["groups"];
    assert_eq!(item(groups, "key", SONNET)["tokens"]["write_short"], 1_000);
    assert_eq!(
        item(groups, "key", "claude-haiku-4-5")["tokens"]["read"],
        1_000
    );
}

#[test]
fn roo_code_gives_one_bill_before_and_after_its_input_came_to_hold_the_cache() {
    for input in [10, 1_010] {
        let call = |seconds, read, write| {
            let mut text = counted([input, read, write]);
            text["apiProtocol"] = "anthropic".into();
            said(seconds, "api_req_started", text)
        };
        let entries = json!([
            said(0, "task", "Hi".into()),
            call(1, 0, 1_000),
            said(5, "api_req_deleted", counted([input, 1_000, 0])),
            said(7, "condense_context", "".into()),
            said(8, "api_req_started", json!({"apiProtocol": "anthropic"})),
            call(9, 1_000, 0),
        ]);
        let sent = |seconds, model| {
            let text = format!("<model>T</model>\n<name>Code</name>\n<model>{model}</model>\n");
            question(seconds, &text)
        };
        let history = json!([sent(2, SONNET), sent(10, "claude-haiku-4-5")]);
        let scratch = Scratch::new();
        scratch.file("t1/api_conversation_history.json", history.to_string());
        let file = scratch.file("t1/ui_messages.json", entries.to_string());

        let result = json("cost --strict --by model", &file);
        assert_eq!(counts(&result["totals"]), (3, [30, 2_000, 1_000, 0, 150]));
        let sonnet = item(&result["groups"], "key", SONNET);
        assert_eq!(counts(sonnet), (1, [10, 0, 1_000, 0, 50]));
        assert!(warning(&result, "lower_bound").contains("Roo Code's compactions (1)"));
        assert_eq!(roles(&file), ["turn", "apart", "step compacted"]);
    }
}

#[test]
fn a_bad_entry_of_a_task_is_named_and_costs_only_itself() {
    let mut entries = clines_task("anthropic", [10, 10]);
    entries[1]["text"] = r#"{"tokensIn": -1}"#.into();
    let result = json("cost", Scratch::new().file("t.json", entries.to_string()));
    assert_eq!(counts(&result["totals"]), (1, [10, 1_000, 0, 0, 50]));
    assert!(warning(&result, "bad_lines").contains("t.json:1: entry 2: invalid type"));
}
