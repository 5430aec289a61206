//! The provider's cache decides every read: in `validate`, for summaries, and at another host.

use serde_json::{Value, json};

use super::*;
use crate::support::{self, Scratch, assert_near, item, list, number, real};

const CACHES_NOTHING: &str =
    "version = 1\nname = 'dead'\nlike = ['anthropic']\n[cache]\nminimum = 900000000";

/// A bill in which request `turn` reads all that the one before it sent.
fn growing(turn: u64) -> (u64, u64) {
    if turn == 0 {
        (0, 2_000)
    } else {
        (1_000 + 1_000 * turn, 1_000)
    }
}

#[test]
fn a_provider_that_caches_nothing_fails_validation_at_every_level_of_evidence() {
    let scratch = Scratch::new();
    let transcript = (0..5).map(|turn| reply("s", 30 * turn, growing(turn).0, growing(turn).1));
    let transcript = scratch.lines("transcript.jsonl", transcript);
    let calls = (0..5).map(|turn| {
        let messages = conversation(turn, |turn| format!("{turn}{}", text('q', 1_000)).into());
        let request = json!({"model": SONNET, "cache_control": {"type": "ephemeral"}, "system": text('r', 1_000), "messages": messages});
        let (read, written) = growing(turn);
        let usage = json!({"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 0});
        call("s", 30 * turn, request, usage)
    });
    let calls = scratch.lines("calls.jsonl", calls);
    let exported = scratch.path().join("trace.jsonl");
    support::json(&format!("export --trace -o {}", exported.display()), &calls);

    let dead = scratch.file("dead.toml", CACHES_NOTHING);
    // The first request, of 2,000 tokens, is scored where its prompt is logged.
    for (log, first) in [(transcript, 0.0), (calls, 2_000.0), (exported, 2_000.0)] {
        let score = support::json("validate", &log);
        assert_eq!([&score["compared"], &score["exact"]], [4, 4], "{log:?}");
        assert_eq!(score["absolute_error_usd"], 0.0);
        let score = support::json(&format!("validate --provider {}", dead.display()), &log);
        assert_eq!([&score["compared"], &score["close"]], [4, 0], "{log:?}");
        // The other four have 18,000 tokens, of which the bills read 14,000 and wrote 4,000.
        let billed = (14_000.0 * 0.3 + (4_000.0 + first) * 3.75) / 1e6;
        assert_near(number(&score["billed_usd"]), billed, 1e-9);
        let predicted = (18_000.0 + first) * 3.0 / 1e6;
        assert_near(number(&score["predicted_usd"]), predicted, 1e-9);
    }
}

#[test]
fn requests_that_read_nothing_earn_no_credit() {
    // Each of five jobs has a session of its own. Only the last comes in time to read the system prompt.
    let calls = [0, 600, 1_200, 1_800, 1_830].map(|seconds| {
        let messages = json!([{"role": "user", "content": format!("job {seconds}")}]);
        let request = json!({"model": SONNET, "system": [marked(text('r', 2_000))], "messages": messages});
        let read = if seconds == 1_830 { 2_000 } else { 0 };
        let usage = json!({"input_tokens": 5, "cache_read_input_tokens": read, "cache_creation_input_tokens": 2_000 - read, "output_tokens": 0});
        call(&seconds.to_string(), seconds, request, usage)
    });
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", calls.clone());
    let counts = |words: &str| {
        let score = support::json(words, &log);
        ["compared", "exact", "unread"].map(|key| score[key].clone())
    };
    assert_eq!(counts("validate"), [1, 1, 4]);
    let dead = scratch.file("dead.toml", CACHES_NOTHING);
    assert_eq!(
        counts(&format!("validate --provider {}", dead.display())),
        [1, 0, 4]
    );

    let misses = scratch.lines("misses.jsonl", calls.into_iter().take(4));
    let said = support::run("validate", misses).stdout;
    assert!(
        said.starts_with("No cache read was billed for 4 requests"),
        "{said}"
    );
}

#[test]
fn a_prediction_does_not_depend_on_its_own_bill_or_any_later_one() {
    let scratch = Scratch::new();
    let predicted = |read: u64| {
        // Session b keeps a system prefix warm while a pauses, but only a's last bill could show it.
        let lines = [
            reply("a", 0, 0, 20_000),
            reply("b", 400, 0, 20_100),
            reply("a", 600, read, 21_000 - read),
        ];
        let score = support::json("validate", scratch.lines("log.jsonl", lines));
        score["requests"][2]["predicted_read"].clone()
    };
    assert_eq!(
        [predicted(0), predicted(14_000), predicted(20_000)],
        [0, 0, 0]
    );
}

#[test]
fn validation_follows_the_scope() {
    // b's first bill shows a shared prefix of 14,000 tokens, which c keeps warm over b's pause.
    let lines = [
        reply("b", 0, 14_000, 6_000),
        reply("c", 200, 14_000, 5_000),
        reply("b", 400, 14_000, 7_000),
    ];
    let scratch = Scratch::new();
    let log = scratch.lines("log.jsonl", lines);
    let predicted = |words| support::json(words, &log)["requests"][2]["predicted_read"].clone();
    assert_eq!(
        [predicted("validate"), predicted("validate --scope session")],
        [14_000, 0]
    );
}

#[test]
#[ignore = "needs the real logs"]
fn the_real_claude_code_logs_score_through_the_real_cache() {
    let logs = real("logs/claude-code");
    let share = |score: &Value, key: &str| number(&score[key]) / number(&score["compared"]);
    let score = support::json("validate", &logs);
    assert!(share(&score, "exact") >= 0.95 && share(&score, "close") >= 0.975);
    let scratch = Scratch::new();
    let dead = scratch.file("dead.toml", CACHES_NOTHING);
    let score = support::json(&format!("validate --provider {}", dead.display()), &logs);
    assert_eq!(score["exact"], 0);
}

#[test]
fn a_forked_summary_reads_what_pings_kept_alive() {
    let scratch = Scratch::new();
    let lines = [
        reply("s", 0, 0, 100_000),
        reply("s", 60, 100_000, 10_000),
        reply("s", 660, 0, 120_000),
        reply("s", 700, 120_000, 0),
    ];
    let log = scratch.lines("log.jsonl", lines);
    let overhead = |warm: &str| {
        let rules = format!(
            "version = 1\nrewrite = [{{do = 'compact', over = 115000, call = 'fork'}}]\n{warm}"
        );
        let words = format!(
            "replay --strategy {}",
            scratch.file("s.toml", rules).display()
        );
        let overhead = &support::json(&words, &log)["requests"][2]["overhead"];
        [overhead["read"].clone(), overhead["uncached"].clone()]
    };
    assert_eq!(overhead(""), [0, 120_000]);
    assert_eq!(
        overhead("warm = [{every = '270s', until = '20m'}]"),
        [110_000, 10_000]
    );
}

#[test]
fn another_host_of_the_same_model_takes_the_same_markers() {
    let sessions = ['a', 'b']
        .into_iter()
        .zip([0, 20])
        .map(|(session, seconds)| {
            let system = [marked(text('r', 3_000)), marked(text(session, 500))];
            let messages = json!([{"role": "user", "content": [marked(text('q', 100))]}]);
            let request = json!({"model": SONNET, "system": system, "messages": messages});
            call(&session.to_string(), seconds, request, Value::Null)
        });
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", sessions);
    let twin = scratch.file(
        "twin.toml",
        "version = 1\nname = 'twin'\nlike = ['anthropic']",
    );
    for host in ["anthropic", "vertex", "bedrock", twin.to_str().unwrap()] {
        // The second session reads the shared block only if the marker on it is kept.
        let replay = support::json(&format!("replay --provider {host}"), &log);
        assert_eq!(replay["totals"]["tokens"]["read"], 3_000, "{host}");
    }
}

#[test]
fn openai_writes_the_latest_four_of_more_breakpoints() {
    let calls = (0..7).map(|turn| {
        let question = |turn| json!([{"type": "input_text", "text": format!("{turn}{}", text('q', 2_000)), "prompt_cache_breakpoint": {"mode": "explicit"}}]);
        let request = json!({"model": "gpt-6.1-sol", "prompt_cache_options": {"mode": "explicit"}, "input": conversation(turn, question)});
        call("s", 30 * turn, request, openai_usage(2_000 * (turn + 1), 2_000 * turn, 2_000))
    });
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", calls);
    let replay = support::json("replay", &log);
    assert!(
        list(&replay["requests"])
            .iter()
            .all(|line| line["simulated"] == line["billed"])
    );
    assert!(list(&replay["warnings"]).is_empty());
    assert_eq!(support::json("ttl", &log)["saving"]["usd"], 0.0);
}

#[test]
fn instructions_that_are_never_cached_are_worth_a_developer_message() {
    let log_of = |model: &str, bill: fn(u64) -> (u64, u64)| {
        let calls = (0..8).map(move |turn| {
            let input = conversation(turn, |turn| format!("{turn}{}", text('q', 1_200)).into());
            let request = json!({"model": model, "instructions": text('r', 6_000), "input": input});
            let (read, written) = bill(turn);
            call(
                "s",
                30 * turn,
                request,
                openai_usage(7_200 + 1_200 * turn, read, written),
            )
        });
        calls.collect::<Vec<_>>()
    };
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        log_of("gpt-6.2-sol", |turn| (1_200 * turn, 1_200)),
    );
    let change = &support::json("report", &log)["changes"][0];
    assert_eq!(
        [&change["cause"], &change["effect"]],
        ["instructions_last", "moves"]
    );
    // Seven calls read 6,000 tokens at $0.10 in place of $2, and the first writes them at $2.50.
    assert_near(
        number(&change["usd"]),
        6_000.0 * (7.0 * 1.9 - 0.5) / 1e6,
        1e-3,
    );

    let cached = |turn| {
        if turn == 0 {
            (0, 7_200)
        } else {
            (6_000 + 1_200 * turn, 1_200)
        }
    };
    let older = scratch.lines("older.jsonl", log_of("gpt-6.1-sol", cached));
    assert!(list(&support::json("report", older)["changes"]).is_empty());
}

#[test]
fn a_strategy_file_may_have_the_name_of_the_floor() {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "log.jsonl",
        [reply("s", 0, 0, 2_000), reply("s", 30, 2_000, 1_000)],
    );
    let file = scratch.file("hindsight.toml", "version = 1\ncache = false");
    let rows = support::json(&format!("compare --strategy {}", file.display()), log);
    assert_eq!(
        item(&rows["rows"], "strategy", "hindsight")["tokens"]["uncached"],
        5_000
    );
}
