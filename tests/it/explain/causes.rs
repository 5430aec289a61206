//! A sample for each cause, named at the right request and layer.

use super::*;
use crate::support::{assert_near, number, run};

fn each_request(cause_and_layer: &str) -> Vec<String> {
    (1..5)
        .map(|turn| format!("s-{turn} {cause_and_layer}"))
        .collect()
}

#[test]
fn a_healthy_chat_has_only_its_cold_start() {
    let result = explain(chat(|_, _| ()));
    assert_eq!(list(&result["misses"]).len(), 1);
    assert_eq!(
        [&result["misses"][0]["id"], &result["misses"][0]["cause"]],
        ["s-0", "cold"]
    );
}

#[test]
fn side_calls_retries_and_a_changing_tail_raise_no_alarm() {
    let mut lines = chat(|_, _| ());
    for (turn, line) in lines.iter_mut().enumerate() {
        let tail = text(format!("Now: 10:{turn:02}:00\n{}", prose("recall", 500)));
        messages(&mut line["request"])[2 * turn]["content"]
            .as_array_mut()
            .unwrap()
            .push(tail);
    }
    let mut retry = bare("s", 4);
    retry["request"]["messages"][8]["content"][0] = text(prose("other question", 300));
    let ask = json!([{"role": "user", "content": "Give this chat a title."}]);
    let title = json!({"model": "claude-haiku-4-5", "system": "You name chats.", "messages": ask});
    lines.push(json!({"timestamp": 1_790_000_040, "session": "s", "request": title}));
    lines.push(delayed(marked(retry), 20));
    lines.extend((0..3).map(|turn| delayed(marked(bare("other", turn)), 50)));
    assert_eq!(named(&explain(lines)), [""; 0]);
}

#[test]
fn a_pause_past_the_ttl_is_expired() {
    let lines = chat(|turn, line| *line = delayed(line.take(), if turn >= 3 { 600 } else { 0 }));
    assert_says(&only(lines, "s-3 expired -")["detail"], "10m30s");
}

#[test]
fn a_clock_is_a_timestamp_with_or_without_sessions() {
    let result = explain(chat(clock));
    assert_eq!(named(&result), each_request("timestamp clock"));
    // The minute's second digit follows `Now: 10:0`.
    let first = faults(&result)[0];
    assert_eq!(
        json!([first["part"], first["block"], first["byte"]]),
        json!(["system", 0, 9])
    );

    let anonymous = |line: &mut Value| line["session"] = Value::Null;
    let threads = chat(|turn, line| {
        clock(turn, line);
        anonymous(line);
    });
    assert_eq!(named(&explain(threads)), each_request("timestamp clock"));
    let one_shots = chat(|turn, line| {
        line["request"] = bare(&format!("chat {turn}"), 0)["request"].take();
        clock(turn, line);
        anonymous(line);
    });
    assert_eq!(named(&explain(one_shots)), each_request("timestamp clock"));
}

#[test]
fn a_request_id_or_a_clock_in_a_tool_is_a_timestamp() {
    let ids = chat(|turn, line| {
        let id = format!(
            "{:08x}-0000-4000-8000-0123456789ab",
            0xabcd_ef01_usize * (turn + 1) % (1 << 32)
        );
        rewrite(system(&mut line["request"]), |text| {
            format!("{text}Trace {id}")
        });
    });
    assert_eq!(named(&explain(ids)), each_request("timestamp dynamic"));
    let in_tool = chat(|turn, line| {
        let description = &mut line["request"]["tools"][2]["description"];
        rewrite(description, |text| {
            format!("{text}Today is 2026-06-0{}.", turn + 1)
        });
    });
    assert_eq!(named(&explain(in_tool)), each_request("timestamp tools"));
}

#[test]
fn a_changed_tool_is_named() {
    let detail = |edit: fn(&mut Vec<Value>)| {
        let lines = changed(|request| edit(request["tools"].as_array_mut().unwrap()));
        only(lines, "s-3 tools_changed tools")["detail"].clone()
    };
    assert_eq!(detail(|tools| tools.push(tool("deploy"))), "added `deploy`");
    assert_eq!(detail(|tools| drop(tools.remove(1))), "removed `edit`");
    assert_eq!(
        detail(|tools| tools[1]["description"] = "Edits a file.".into()),
        "the description of the tool `edit` changed"
    );
    assert_eq!(
        detail(|tools| tools[0]["input_schema"]["required"] = json!(["path"])),
        "the schema of the tool `read` changed"
    );
}

#[test]
fn the_same_items_in_another_order_are_reordered() {
    only(
        changed(|request| request["tools"].as_array_mut().unwrap().reverse()),
        "s-3 reordered tools",
    );
    let keys = changed(|request| {
        request["tools"][1]["input_schema"]
            .as_object_mut()
            .unwrap()
            .sort_keys()
    });
    assert_says(&only(keys, "s-3 reordered tools")["detail"], "JSON keys");
    for (sorted, shuffled) in [
        ("a.rs\nb.rs\nc.rs", "c.rs\na.rs\nb.rs"),
        ("a.rs, b.rs", "b.rs, a.rs"),
    ] {
        let files = chat(|turn, line| {
            let files = if turn < 3 { sorted } else { shuffled };
            rewrite(system(&mut line["request"]), |text| {
                format!("{text}# Project\n{files}")
            });
        });
        only(files, "s-3 reordered project");
    }
}

#[test]
fn white_space_and_formats_are_told_from_rewrites() {
    for (before, after, expected) in [
        ("Be brief.", "Be brief.\n", "whitespace"),
        ("Be brief.", "Be  brief.", "whitespace"),
        (
            "The budget is 1,234.50",
            "The budget is 1.234,50",
            "formatting",
        ),
        ("Say \"hello\".", "Say “hello”.", "formatting"),
        ("Ask Zo\u{eb}.", "Ask Zoe\u{308}.", "formatting"),
        ("Likes tea.", "Likes tea.\nMoved to Lyon.", "layer_changed"),
    ] {
        let lines = chat(|turn, line| {
            let memory = if turn < 3 { before } else { after };
            rewrite(system(&mut line["request"]), |text| {
                format!("{text}# Memory\n{memory}")
            });
        });
        only(lines, &format!("s-3 {expected} memory"));
    }
}

#[test]
fn a_name_in_a_shared_prompt_is_per_user() {
    for is_on_top in [true, false] {
        let opener = |(name, step): (&str, u64)| {
            let mut line = bare(name, 0);
            let user = format!("User: {name}\n");
            let join = |text: &str| {
                if is_on_top {
                    format!("{user}{text}")
                } else {
                    format!("{text}{user}")
                }
            };
            rewrite(system(&mut line["request"]), join);
            delayed(marked(line), 20 * step)
        };
        let result = explain(["ann", "bob", "cy"].into_iter().zip(0..).map(opener));
        assert_eq!(
            named(&result),
            ["bob-0 per_user user", "cy-0 per_user user"]
        );
        // Moved last and with a marker before it, the name is all that each has to write.
        let group = support::item(&result["causes"], "cause", "per_user");
        assert_near(number(&group["saving_usd"]), number(&group["usd"]), 0.01);
    }
}

#[test]
fn an_edit_to_an_old_message_is_found_to_the_byte() {
    let lines = changed(|request| {
        rewrite(&mut request["messages"][1]["content"][0]["text"], |text| {
            text.replace("part ac", "none")
        });
    });
    let miss = only(lines, "s-3 history_rewritten history");
    // Two lines of 40 bytes, and then `The s message 1 has `.
    assert_eq!(
        json!([miss["part"], miss["block"], miss["byte"]]),
        json!(["messages", 1, 100])
    );
    // Of the five messages of 300 tokens that `s-2` had, only the first is still read.
    assert_near(number(&miss["lost_tokens"]), 4.0 * 300.0, 0.01);
    assert_near(
        number(&miss["usd"]),
        number(&miss["lost_tokens"]) * REWRITE_USD,
        1e-9,
    );
}

#[test]
fn dropped_thinking_and_dropped_messages_rewrite_the_history() {
    let thinking = json!({"type": "thinking", "thinking": prose("thought", 100), "signature": "x"});
    let lines = chat(|turn, line| {
        if (1..3).contains(&turn) {
            let blocks = line["request"]["messages"][1]["content"]
                .as_array_mut()
                .unwrap();
            blocks.insert(0, thinking.clone());
        }
    });
    assert_says(
        &only(lines, "s-3 history_rewritten history")["detail"],
        "thinking",
    );
    let window = changed(|request| drop(messages(request).drain(..2)));
    assert_says(
        &only(window, "s-3 history_rewritten history")["detail"],
        "dropped",
    );
}

#[test]
fn a_summary_in_place_of_the_history_is_a_compaction() {
    for kept in [0, 2] {
        let summary = json!({"role": "user", "content": [text(prose("summary", 100))]});
        let lines = chat(|turn, line| {
            if turn == 4 {
                drop(messages(&mut line["request"]).splice(..9 - kept, [summary.clone()]));
            }
        });
        only(lines, "s-4 compaction history");
    }
}

#[test]
fn a_change_of_model_or_setting_is_named() {
    only(
        changed(|request| request["model"] = "claude-opus-4-1".into()),
        "s-3 model_changed -",
    );
    let lines = changed(|request| request["tool_choice"] = json!({"type": "any"}));
    assert_eq!(
        only(lines, "s-3 settings_changed settings")["detail"],
        "`tool_choice` changed"
    );
}

#[test]
fn a_fork_is_held_against_its_parent() {
    let fork = |tools: &[&str]| {
        let mut fork = delayed(bare("s", 3), 45);
        (fork["agent"], fork["response"]["id"]) = ("subagent".into(), "fork".into());
        fork["request"]["tools"] = tools.iter().map(|name| tool(name)).collect();
        chat(|_, _| ()).into_iter().chain([marked(fork)])
    };
    assert_eq!(named(&explain(fork(&["read", "edit", "search"]))), [""; 0]);
    assert_eq!(
        only(fork(&["read", "search"]), "fork tools_changed tools")["detail"],
        "removed `edit`"
    );
}

#[test]
fn a_turn_of_more_than_twenty_blocks_outruns_the_lookback() {
    let turn_of = |blocks: usize| {
        let notes: Value = (0..blocks)
            .map(|note| text(format!("Note {note}")))
            .collect();
        changed(move |request| request["messages"][6]["content"] = notes.clone())
    };
    // With the reply before them, 18 blocks leave the last entry at the marker's 20th position.
    assert_eq!(named(&explain(turn_of(18))), [""; 0]);
    assert_says(
        &only(turn_of(19), "s-3 lookback history")["detail"],
        "20 blocks",
    );
}

#[test]
fn a_short_prefix_is_below_the_minimum() {
    let lines = chat(|turn, line| {
        let ask = json!([{"role": "user", "content": [text(format!("Question {turn}"))]}]);
        line["request"] =
            json!({"model": MODEL, "system": [text(prose("policy", 900))], "messages": ask});
    });
    let result = explain(lines);
    assert_eq!(named(&result), each_request("below_minimum -"));
    assert_says(&faults(&result)[0]["detail"], "1024");
    // Five times 900 tokens at $3, against 1,024 written once and read four times.
    let saving = (5.0 * 900.0 * 3.0 - 1_024.0 * (3.75 + 4.0 * 0.30)) / 1e6;
    assert_near(number(&result["causes"][0]["saving_usd"]), saving, 0.01);
}

#[test]
fn growth_behind_the_last_marker_is_unmarked() {
    let lines = (0..5).map(|turn| {
        let mut line = bare("s", turn);
        mark(&mut line["request"]["system"][0]);
        line
    });
    let result = explain(lines);
    assert_eq!(named(&result), each_request("unmarked history"));
    // `s-4` repeats seven messages, at $3 in place of $0.30.
    assert_near(
        number(&faults(&result)[3]["usd"]),
        7.0 * 300.0 * 2.70 / 1e6,
        0.001,
    );
    assert_eq!(
        faults(&explain((0..5).map(|turn| bare("s", turn))))[0]["cause"],
        "unmarked"
    );
}

#[test]
fn requests_that_start_together_race_one_write() {
    let result = explain(["a", "b", "c"].map(|session| marked(bare(session, 0))));
    assert_eq!(named(&result), ["b-0 concurrent -", "c-0 concurrent -"]);
    let group = &result["causes"][0];
    assert_near(number(&group["saving_usd"]), number(&group["usd"]), 1e-9);
}

#[test]
fn a_miss_on_an_intact_and_live_prefix_blames_no_layer() {
    let lines = chat(|turn, line| {
        let size = 3_200 + 600 * turn;
        let read = if turn == 0 || turn == 3 {
            0
        } else {
            size - 600
        };
        line["response"]["usage"] = json!({
            "input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": size - read,
        });
    });
    assert_eq!(only(lines, "s-3 unexplained -")["lost_tokens"], 4_400);
}

#[test]
fn a_cache_without_markers_is_diagnosed_too() {
    let on_openai = |edit: fn(usize, &mut Value)| {
        let line = |turn| {
            let mut line = bare("s", turn);
            edit(turn, &mut line);
            let policy = json!({"role": "system", "content": system(&mut line["request"]).take()});
            messages(&mut line["request"]).insert(0, policy);
            line["request"] = json!({"model": "gpt-4o", "messages": line["request"]["messages"]});
            line
        };
        named(&explain((0..5).map(line)))
    };
    assert_eq!(on_openai(|_, _| ()), [""; 0]);
    assert_eq!(on_openai(clock), each_request("timestamp clock"));
}

#[test]
fn prompt_text_is_shown_only_on_request() {
    let scratch = Scratch::new();
    let edit =
        |request: &mut Value| rewrite(system(request), |text| format!("{text}A secret\u{1b}[2J."));
    let log = scratch.lines("calls.jsonl", changed(edit));
    for words in [
        "explain --all",
        "explain --json",
        "explain --session s",
        "check --forbid layer_changed",
    ] {
        let shown = run(words, &log).stdout;
        assert!(
            shown.contains("layer_changed")
                && !shown.contains("secret")
                && !shown.contains("policy")
        );
    }
    assert!(
        run("explain --show-text", &log)
            .stdout
            .contains(r"\nA secret\u{1b}[2J.")
    );
}

#[test]
fn a_break_is_named_however_few_tokens_it_loses() {
    let lines = chat(|turn, line| {
        for (number, message) in messages(&mut line["request"]).iter_mut().enumerate() {
            let word = if turn >= 3 && number == 2 {
                "Edited"
            } else {
                "Message"
            };
            message["content"][0] = text(format!("{word} {number}"));
        }
    });
    only(lines, "s-3 history_rewritten history");
}

#[test]
fn a_name_inside_one_long_line_is_per_user_too() {
    let opener = |(name, step): (&str, u64)| {
        let mut line = bare(name, 0);
        *system(&mut line["request"]) = format!("You help {name} {}", "word ".repeat(2_000)).into();
        delayed(marked(line), 20 * step)
    };
    let result = explain(["ann", "bob"].into_iter().zip(0..).map(opener));
    assert_eq!(named(&result), ["bob-0 per_user identity"]);
    let group = support::item(&result["causes"], "cause", "per_user");
    assert_eq!(group["saving_usd"], group["usd"]);
}

#[test]
fn a_clock_that_moves_on_with_the_newest_message_is_a_timestamp() {
    let lines = chat(|turn, line| {
        let newest = &mut line["request"]["messages"][2 * turn]["content"][0]["text"];
        rewrite(newest, |text| format!("{text}Sent at 10:{turn:02}:00"));
    });
    let result = explain(lines);
    assert_eq!(faults(&result).len(), 4);
    assert!(
        faults(&result)
            .iter()
            .all(|miss| miss["cause"] == "timestamp")
    );
}

#[test]
fn a_date_in_memory_is_no_clock() {
    let lines = chat(|turn, line| {
        let day = if turn < 3 { "2026-10-02" } else { "2026-10-09" };
        let note = format!("# Memory\nLikes tea.\nSees the dentist on {day}.");
        rewrite(system(&mut line["request"]), |text| format!("{text}{note}"));
    });
    only(lines, "s-3 layer_changed memory");
}

#[test]
fn a_window_that_slides_is_one_conversation_without_a_session() {
    let lines = chat(|turn, line| {
        line["session"] = Value::Null;
        messages(&mut line["request"]).drain(..2 * turn.saturating_sub(2));
    });
    let causes: Vec<_> = faults(&explain(lines))
        .iter()
        .map(|it| it["cause"].clone())
        .collect();
    assert_eq!(causes, ["history_rewritten"; 2]);
}
