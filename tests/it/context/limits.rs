//! The cost at each limit, and the advice.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Transcript;
use crate::support::{Scratch, assert_near, item, json, list, number, run};

/// One session that grows from 20,000 to 420,000 tokens.
fn long_session(scratch: &Scratch) -> PathBuf {
    Transcript::new("a")
        .open(20_000)
        .work(400, 1_000)
        .save(scratch)
}

fn at(thresholds: &Value, over: u64) -> &Value {
    list(thresholds)
        .iter()
        .find(|it| it["over"] == over)
        .unwrap()
}

/// The row of `compare` for the text of a strategy file.
fn compared(strategy: &str, logs: &Path) -> Value {
    let scratch = Scratch::new();
    let file = scratch.file("own.toml", strategy);
    let result = json(&format!("compare --strategy {}", file.display()), logs);
    item(&result["rows"], "strategy", "own").clone()
}

#[test]
fn a_limit_costs_what_was_worked_out_by_hand() {
    let scratch = Scratch::new();
    let result = json("context", long_session(&scratch));
    // With no compaction to learn from, one keeps the system prompt of 19,950 and the last exchange of
    // 1,000, and adds a summary of 11,500 and 6,000 that are read again. So the prompt of 301,000 falls
    // to 38,450, and it and the 119 after it lack 262,550 each.
    let limit = at(&result["thresholds"], 300_000);
    assert_eq!(limit["compactions"], 1);
    assert_eq!(limit["removed_tokens"], 120 * 262_550);
    // Those 119 read that much less. The summary call does the reading of the compacted request, takes
    // its 1,000 new tokens uncached and writes 11,500. The request itself reads the system prompt, and
    // writes 18,500 in place of 1,000.
    let saved = 119.0 * 262_550.0 * 0.5;
    let spent = 1_000.0 * 5.0 + 11_500.0 * 25.0 + 19_950.0 * 0.5 + 17_500.0 * 6.25;
    let recorded = number(&result["recorded_usd"]);
    assert_near(
        number(&limit["usd"]),
        recorded - (saved - spent) / 1e6,
        1e-9,
    );
}

#[test]
fn compare_gives_the_same_figure_for_each_strategy() {
    let scratch = Scratch::new();
    let mut transcript = Transcript::new("a");
    transcript.open(20_000).work(30, 6_000).pause(30).person();
    let logs = transcript
        .reply([0, 201_000, 100], &["Read"])
        .work(20, 1_000)
        .save(&scratch);
    let result = json("context", &logs);
    let habits = list(&result["clients"][0]["habits"]);
    assert_eq!(habits.len(), 4);
    for priced in list(&result["thresholds"]).iter().chain(habits) {
        let row = compared(priced["strategy"].as_str().unwrap(), &logs);
        assert_eq!(row["usd"], priced["usd"]);
        assert_eq!(row["removed_tokens"], priced["removed_tokens"]);
        assert_eq!(row["effect"], "removes");
    }
}

#[test]
fn the_advice_is_a_limit_that_the_client_allows_and_not_the_cheapest() {
    let scratch = Scratch::new();
    let logs = long_session(&scratch);
    let result = json("context", &logs);
    let client = &result["clients"][0];
    let advice = &client["recommendation"];
    let saving = |over| number(&at(&client["thresholds"], over)["saving"]["usd"]);
    // 300,000 saves about $15 as worked out above, and 100,000 about $28.
    assert!(saving(100_000) > saving(300_000) && saving(300_000) > saving(100_000) / 2.0);
    assert_eq!(advice["over"], 300_000);
    assert_eq!(advice["setting"], "\"autoCompactWindow\": 333000");
    assert!(at(&client["thresholds"], 150_000)["setting"].is_null());

    let text = run("context", &logs).stdout.replace('\n', " ");
    for words in [
        "\"autoCompactWindow\": 333000",
        "is not measured",
        "saving is gone if",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn the_saving_ends_at_the_break_even() {
    let scratch = Scratch::new();
    let logs = long_session(&scratch);
    let result = json("context", &logs);
    let advice = &result["clients"][0]["recommendation"];
    let limit = at(&result["thresholds"], advice["over"].as_u64().unwrap());
    let cost_at = |share: f64| {
        let reread = (number(&advice["break_even_reread_tokens"]) * share).round();
        let strategy = limit["strategy"].as_str().unwrap();
        let strategy = strategy.replace("reread = 6000", &format!("reread = {reread}"));
        number(&compared(&strategy, &logs)["usd"])
    };
    let recorded = number(&result["recorded_usd"]);
    assert!(cost_at(0.9) < recorded && cost_at(1.1) > recorded);
}

#[test]
fn the_logs_own_compactions_say_what_one_leaves() {
    let scratch = Scratch::new();
    for (session, after) in [("a", 24_000), ("b", 27_000), ("c", 40_000)] {
        Transcript::new(session)
            .open(20_000)
            .work(30, 4_000)
            .compaction()
            .reply([0, after, 100], &["Read"])
            .work(20, 4_400)
            .save(&scratch);
    }
    let result = json("context", scratch.path());
    let model = &result["clients"][0]["compaction"];
    assert_eq!(model["own_compactions"], 3);
    assert_eq!(model["after"], 27_000);
    assert_eq!(model["summary"], 7_000);
    assert_eq!(model["reread"], 20 * 400);
}

#[test]
fn a_limit_that_does_not_pay_is_not_recommended() {
    let scratch = Scratch::new();
    // The session ends right after it passes 200,000 tokens.
    let logs = Transcript::new("a")
        .open(20_000)
        .work(19, 10_000)
        .save(&scratch);
    let result = json("context", &logs);
    assert!(number(&at(&result["thresholds"], 200_000)["saving"]["usd"]) < 0.0);
    assert!(result["clients"][0]["recommendation"].is_null());
}

#[test]
fn short_prompts_have_no_limit_to_price() {
    let scratch = Scratch::new();
    let logs = Transcript::new("a")
        .open(20_000)
        .work(5, 1_000)
        .save(&scratch);
    assert!(list(&json("context", &logs)["thresholds"]).is_empty());
    assert!(
        run("context", &logs)
            .stdout
            .contains("No limit is worth pricing")
    );
}

#[test]
fn the_chart_shows_cost_against_the_limit() {
    let scratch = Scratch::new();
    let chart = scratch.path().join("context.svg");
    let words = format!("context --plot {}", chart.display());
    assert_eq!(run(&words, long_session(&scratch)).code, 0);
    let svg = std::fs::read_to_string(chart).unwrap();
    assert!(svg.contains("Cost against the compaction limit") && svg.contains("300k"));
}

#[test]
fn no_limit_is_advised_above_the_one_that_the_client_has_by_now() {
    let scratch = Scratch::new();
    let logs = long_session(&scratch);
    // On 4 June, three days later, a session is compacted twice at 160,000 tokens.
    let compacted_twice = |trigger: &str| {
        let mut later = Transcript::new("b");
        later.pause(5_000).open(40_000);
        for _ in 0..2 {
            later.work(30, 4_000).line(json!({
                "type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": trigger},
            }));
            later.reply([0, 40_000, 100], &["Read"]);
        }
        later.save(&scratch);
        json("context", &logs)["clients"][0].take()
    };
    assert!(compacted_twice("manual")["recommendation"].is_object());
    let client = compacted_twice("auto");
    assert!(client["recommendation"].is_null() && client["by_hand"].is_null());
    for command in ["context", "report"] {
        let text = run(&format!("{command} --timezone UTC"), &logs)
            .stdout
            .replace('\n', " ");
        // The long session was on 1 June.
        for words in ["seems to compact at about 160,000", "--since 2026-06-02"] {
            assert!(text.contains(words), "{text}");
        }
    }
}

#[test]
fn what_pays_only_by_hand_is_advised_by_hand() {
    let scratch = Scratch::new();
    // It stays under 200,000 tokens, the lowest limit that Claude Code's setting gives safely.
    let logs = Transcript::new("a")
        .open(20_000)
        .work(300, 580)
        .save(&scratch);
    let client = &json("context", &logs)["clients"][0];
    assert!(client["recommendation"].is_null());
    let limit = at(&client["thresholds"], 150_000);
    let change = &json("report", &logs)["changes"][0];
    assert_eq!(
        change["setting"],
        "type /compact when a conversation passes 150,000 tokens"
    );
    assert_eq!(change["usd"], limit["saving"]["usd"]);
}

#[test]
fn a_reserve_is_advised_only_where_all_models_have_one_window() {
    let scratch = Scratch::new();
    let session = |model: &str, requests: u64| {
        let reply = |turn: u64| {
            let time = jiff::Timestamp::from_second(1_780_300_000 + 10 * turn as i64).unwrap();
            let usage =
                json!({"input": 0, "cacheRead": 2_000 * turn, "cacheWrite": 2_000, "output": 100});
            json!({"type": "message", "timestamp": time.to_string(), "message": {
                "role": "assistant", "provider": "anthropic", "model": model, "usage": usage,
            }})
        };
        let header = json!({"type": "session", "id": model, "timestamp": "2026-06-01T08:00:00Z"});
        let lines = std::iter::once(header).chain((0..requests).map(reply));
        scratch.lines(&format!("{model}.jsonl"), lines);
        json("context", scratch.path())["clients"][0].take()
    };
    // Opus 4.6 has a window of a million tokens.
    let advice = &session("claude-opus-4-6", 300)["recommendation"];
    let reserve = 1_000_000 - advice["over"].as_u64().unwrap();
    let setting = format!("\"compaction\": {{\"reserveTokens\": {reserve}}}");
    assert_eq!(advice["setting"], setting);
    // That reserve is more than the 200,000 of Haiku 4.5.
    let mixed = session("claude-haiku-4-5", 5);
    assert!(mixed["recommendation"].is_null());
    assert_eq!(mixed["by_hand"]["over"], advice["over"]);
}

#[test]
fn a_session_without_a_pause_is_not_said_to_gain_from_compacting_after_one() {
    let scratch = Scratch::new();
    // Both stay under 100,000 tokens, the lowest limit that is advised.
    Transcript::new("steady")
        .open(20_000)
        .work(70, 1_000)
        .save(&scratch);
    let mut paused = Transcript::new("paused");
    paused.open(20_000).work(7, 10_000).pause(120).person();
    let logs = paused
        .reply([0, 90_100, 100], &["Read"])
        .work(200, 10)
        .save(&scratch);
    let change = &json("report", &logs)["changes"][0];
    assert_eq!(change["idle"], "5m");
    let page = scratch.path().join("report.md");
    run(&format!("report -o {}", page.display()), &logs);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("Its length made it dear"), "{page}");
    assert!(!page.contains("would have compacted it"), "{page}");
}
