//! Cursor's and OpenRouter's exports, exports that overlap, and the costs that they state.

use serde_json::json;

use super::*;

const CURSOR: &str = "Date,Kind,Model,Max Mode,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost\n";
const OPENROUTER: &str = "generation_id,created_at,cost_total,cost_cache,tokens_prompt,tokens_completion,tokens_cached,model_permaslug\n";

/// A turn of Sonnet 4.5: 100,000 x $3.75 + 50 x $3 + 2,000,000 x $0.30 + 10,000 x $15, a million.
const TURN_USD: f64 = 1.12515;

fn turn(minute: u64, cost: &str) -> String {
    format!(
        "2026-01-15T11:{minute:02}:21.500Z,On-Demand,claude-4.5-sonnet,No,100000,50,2000000,10000,2110050,{cost}\n"
    )
}

fn cost(text: String) -> Value {
    json("cost", Scratch::new().file("export.csv", text))
}

#[test]
fn a_cursor_row_sums_a_turn_and_takes_no_long_context_rate() {
    let result = cost(format!("{CURSOR}{}", turn(2, "1.13")));
    assert_eq!(result["totals"]["usd"], TURN_USD);
    assert!(warning(&result, "aggregated_rows").starts_with("1 aggregated row:"));
}

#[test]
fn a_turn_that_cursor_did_not_charge_is_left_out_and_counted() {
    let failed = turn(3, "0").replace("On-Demand", "\"Errored, Not Charged\"");
    let result = cost(format!("{CURSOR}{}{failed}", turn(2, "1.13")));
    assert_eq!(result["totals"]["usd"], TURN_USD);
    assert!(warning(&result, "columns").contains("left out 1 row marked as not charged"));
}

#[test]
fn a_stated_cost_is_named_if_ours_differs_by_over_a_hundredth() {
    for same in ["1.13", "$1.13", "\"1,13\"", "Included", "0", ""] {
        assert!(
            !warns(&cost(format!("{CURSOR}{}", turn(2, same))), "stated_cost"),
            "{same}"
        );
    }
    for (other, shown) in [
        ("1.14", "$1.14"),
        ("\"0,90 $\"", "$0.90"),
        ("\"$1,200.50\"", "$1,200.50"),
    ] {
        let result = cost(format!("{CURSOR}{}{}", turn(2, other), turn(3, "Included")));
        let message = warning(&result, "stated_cost");
        assert!(
            message.contains(&format!("{shown} for 1 call")),
            "{message}"
        );
        assert!(
            message.contains("give $1.13") && message.contains("claude-sonnet-4-5"),
            "{message}"
        );
    }
}

#[test]
fn overlapping_exports_count_a_row_as_often_as_any_one_of_them_has_it() {
    let scratch = Scratch::new();
    for (name, minutes) in [
        ("a", &[1, 2, 2][..]),
        ("b", &[2, 2, 2, 3]),
        ("c", &[1, 2, 3, 4]),
    ] {
        let rows: String = minutes
            .iter()
            .map(|&minute| turn(minute, "Included"))
            .collect();
        scratch.file(&format!("{name}.csv"), format!("{CURSOR}{rows}"));
    }
    // Minute 2 three times, and minutes 1, 3 and 4 once.
    let result = json("cost", scratch.path());
    assert_eq!(result["totals"]["requests"], 6);
    assert_near(number(&result["totals"]["usd"]), 6.0 * TURN_USD, 1e-12);
    assert!(warning(&result, "aggregated_rows").starts_with("6 aggregated rows"));
    assert!(!warns(&result, "possible_copies"));
}

#[test]
fn rows_of_different_sessions_or_keys_are_no_copies() {
    for column in ["session", "api_key_name"] {
        let scratch = Scratch::new();
        for name in ["a", "b"] {
            let row = format!("2026-06-01 10:01,{name},{SONNET},900,10");
            scratch.file(
                &format!("{name}.csv"),
                format!("time,{column},model,input_tokens,output_tokens\n{row}\n"),
            );
        }
        assert_eq!(billed(scratch.path()).0, 2, "{column}");
    }
}

#[test]
fn openrouters_writes_follow_from_its_cache_cost() {
    // Over Sonnet 4.6's $3 a million, a write adds $0.75 or $3, and a read saves $2.70.
    for (cells, tokens) in [
        ("0.376500,0.075000,100000,100,0", [0, 0, 100_000, 0, 100]),
        (
            "0.039030,-0.268500,102010,100,100000",
            [10, 100_000, 2_000, 0, 100],
        ),
        ("0.601530,0.300000,100010,100,0", [10, 0, 0, 100_000, 100]),
        (
            "0.037500,-0.270000,102000,100,100000",
            [2_000, 100_000, 0, 0, 100],
        ),
        ("0.301500,,100000,100,0", [100_000, 0, 0, 0, 100]),
    ] {
        let row =
            format!("gen-1,2026-06-01 10:00:07.000,{cells},anthropic/claude-4.6-sonnet-20260217");
        let result = cost(format!("{OPENROUTER}{row}\n"));
        assert_eq!(counts(&result["totals"]), (1, tokens), "{cells}");
        assert_eq!(
            result["totals"]["usd"],
            cells[..8].parse::<f64>().unwrap(),
            "{cells}"
        );
        assert!(!warns(&result, "stated_cost"), "{cells}");
    }
}

#[test]
fn a_providers_export_adds_nothing_to_the_transcript_of_its_calls() {
    let scratch = Scratch::new();
    scratch.lines("session.json", [opencode::session()]);
    let row = format!("gen-1,2026-06-01 10:00:07,0.020880,0.003750,5010,140,0,anthropic/{SONNET}");
    scratch.file("activity.csv", format!("{OPENROUTER}{row}\n"));
    assert_eq!(billed(scratch.path()), opencode::TOTALS);
}

#[test]
fn a_ledger_adds_nothing_to_its_logs_whatever_their_ids() {
    let calls = |id: &str, is_timed: bool| {
        let mut calls = [0, 30].map(|seconds| copies::call(id, seconds, [10, 0, 5_000, 100]));
        if !is_timed {
            calls
                .iter_mut()
                .for_each(|call| call["timestamp"] = json!(null));
        }
        calls.map(|call| format!("{call}\n")).concat().into_bytes()
    };
    for (logs, name) in [
        (calls("", true), "no ids"),
        (calls("", false), "no ids or times"),
        (
            calls("chatcmpl-0123456789abcdefghij", true),
            "a constant id",
        ),
        (databases::hermes(), "ids that the reader makes"),
        (
            format!("{CURSOR}{}{}", turn(1, "1.13"), turn(1, "1.13")).into(),
            "identical rows",
        ),
    ] {
        let scratch = Scratch::new();
        let expected = billed(scratch.file("log", logs));
        scratch.lines("session.json", [opencode::session()].map(a_year_later));
        let both = billed(scratch.path());
        assert_eq!(both.0, expected.0 + opencode::TOTALS.0, "{name}");
        let ledger = scratch.path().join("ledger.csv");
        command()
            .arg("export")
            .arg(scratch.path())
            .arg("-o")
            .arg(&ledger)
            .assert()
            .success();
        let result = json("cost", scratch.path());
        assert_eq!(
            [counts(&result["totals"]), billed(ledger)],
            [both, both],
            "{name}"
        );
        assert!(!warns(&result, "possible_copies"), "{name}");
    }
}

fn a_year_later(mut session: Value) -> Value {
    for message in session["messages"].as_array_mut().unwrap() {
        let created = &mut message["info"]["time"]["created"];
        *created = json!(created.as_u64().unwrap() + 365 * 86_400_000);
    }
    session
}
