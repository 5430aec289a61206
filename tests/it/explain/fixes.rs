//! A fix's saving is what the log costs, less what a log without the fault costs.

use super::*;
use crate::support::{assert_near, number, sample};

fn cost(lines: Vec<Value>) -> f64 {
    number(&on_lines("replay", lines)["totals"]["usd"])
}

/// Five clocks of four tokens, sent uncached after the last marker.
const MOVED_CLOCKS_USD: f64 = 5.0 * 4.0 * 3.0 / 1e6;

fn stopped_clock(_: usize, line: &mut Value) {
    clock(0, line);
}

fn shuffle(turn: usize, line: &mut Value) {
    line["request"]["tools"]
        .as_array_mut()
        .unwrap()
        .rotate_left(turn % 3);
}

#[test]
fn a_lone_fault_saves_what_the_log_costs_over_a_healthy_one() {
    let healthy = cost(chat(|_, _| ()));
    let spaced = changed(|request| {
        rewrite(&mut request["messages"][0]["content"][0]["text"], |text| {
            text.replace('\n', "\t")
        });
    });
    let setting = changed(|request| request["tool_choice"] = json!({"type": "any"}));
    for (cause, lines) in [
        ("reordered", chat(shuffle)),
        ("whitespace", spaced),
        ("settings_changed", setting),
    ] {
        assert_near(
            saving(&explain(lines.clone()), cause),
            cost(lines) - healthy,
            1e-6,
        );
    }
}

#[test]
fn a_tool_that_comes_later_is_paid_for_from_the_start() {
    let add_tool =
        |request: &mut Value| request["tools"].as_array_mut().unwrap().push(tool("look"));
    let from_start = chat(|_, line| add_tool(&mut line["request"]));
    assert_near(
        saving(&explain(changed(add_tool)), "tools_changed"),
        cost(changed(add_tool)) - cost(from_start),
        1e-6,
    );
}

#[test]
fn a_note_that_moves_to_the_end_of_each_request_is_kept_by_the_fix() {
    let note = || text(prose("note", 100));
    let moving = chat(|_, line| newest(line).push(note()));
    let kept = chat(|_, line| {
        for message in messages(&mut line["request"]).iter_mut().step_by(2) {
            message["content"].as_array_mut().unwrap().push(note());
        }
    });
    let result = explain(moving.clone());
    assert_near(
        saving(&result, "history_rewritten"),
        cost(moving) - cost(kept),
        1e-6,
    );
}

#[test]
fn a_break_behind_another_is_not_counted_twice() {
    let both = chat(|turn, line| {
        shuffle(turn, line);
        clock(turn, line);
    });
    let result = explain(both.clone());
    assert!(
        faults(&result)
            .iter()
            .all(|it| it["cause"] == "reordered" && it["also"] == json!(["timestamp"]))
    );
    // With the tools sorted, the clock breaks every request before its first marker all the same.
    assert!(number(&result["causes"][0]["usd"]) > 0.01);
    assert_eq!(saving(&result, "reordered"), 0.0);
    assert_near(
        number(&result["joint_saving_usd"]),
        cost(both) - cost(chat(stopped_clock)) - MOVED_CLOCKS_USD,
        1e-3,
    );
}

#[test]
fn mending_one_layer_leaves_the_other_broken() {
    let memory = |turn: usize, line: &mut Value| {
        let note = if turn < 3 {
            "Likes tea."
        } else {
            "Has moved to Lyon."
        };
        rewrite(system(&mut line["request"]), |text| {
            format!("{text}# Memory\n{note}")
        });
    };
    let with = |clock: fn(usize, &mut Value)| {
        chat(|turn, line| {
            clock(turn, line);
            memory(turn, line);
        })
    };
    let expected = cost(with(clock)) - cost(with(stopped_clock)) - MOVED_CLOCKS_USD;
    assert_near(saving(&explain(with(clock)), "timestamp"), expected, 1e-3);
}

#[test]
fn a_pause_hides_a_later_change_and_a_longer_ttl_does_not_mend_it() {
    let lines = chat(|turn, line| {
        let day = if turn < 3 { "2026-06-01" } else { "2026-06-02" };
        rewrite(system(&mut line["request"]), |text| {
            format!("{text}Today is {day}.")
        });
        *line = delayed(line.take(), if turn < 3 { 0 } else { 900 });
    });
    let result = explain(lines);
    assert_eq!(named(&result), ["s-3 expired -"]);
    assert_eq!(faults(&result)[0]["also"], json!(["timestamp"]));
    assert!(saving(&result, "expired") < 0.0);
}

#[test]
fn a_marker_mends_a_long_turn() {
    let notes: Value = (0..30).map(|note| text(format!("Note {note}"))).collect();
    let result = explain(changed(|request| {
        request["messages"][6]["content"] = notes.clone()
    }));
    // The five messages of `s-2` are read in place of being written again.
    assert_near(saving(&result, "lookback"), 5.0 * 300.0 * REWRITE_USD, 1e-6);
}

#[test]
fn the_sample_saves_what_its_fixed_twin_was_billed_less() {
    let billed = |name| number(&support::json("cost", sample(name))["totals"]["usd"]);
    let result = support::json("explain", sample("support-bot"));
    assert_near(
        saving(&result, "timestamp"),
        billed("support-bot") - billed("support-bot-fixed"),
        0.03,
    );
    assert_eq!(
        named(&support::json("explain", sample("support-bot-fixed"))),
        [""; 0]
    );
}

#[test]
fn a_filter_picks_misses_without_chilling_the_cache() {
    // `s-3` starts 90 seconds after 2026-09-21T14:13:20Z.
    let result = on_lines("explain --since 2026-09-21T14:14:50", chat(clock));
    assert_eq!(list(&result["misses"]).len(), 2);
    assert_eq!(
        named(&result),
        ["s-3 timestamp clock", "s-4 timestamp clock"]
    );
}
