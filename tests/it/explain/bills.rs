//! What the bills and the rest of a log show, before the provider is blamed.

use super::*;
use crate::support::{assert_near, number, warning};

#[test]
fn a_move_to_another_host_deployment_or_workspace_is_named() {
    let azure = |name| format!("https://user:secret@x.example/openai/deployments/{name}/messages");
    let places = [
        (
            "/response",
            "provider",
            ["Anthropic", "Amazon Bedrock"].map(String::from),
        ),
        ("", "url", ["east", "west"].map(azure)),
        ("", "workspace", ["one", "two"].map(String::from)),
    ];
    for (holder, key, names) in places {
        let result = explain(billed_chat(&[3], |turn, line| {
            line.pointer_mut(holder).unwrap()[key] = names[usize::from(turn >= 3)].clone().into();
        }));
        assert_eq!(named(&result), ["s-3 host_changed -"], "{key}");
        // `s-2` had cached 3,200 + 2 × 600 tokens.
        assert_eq!(faults(&result)[0]["lost_tokens"], 4_400);
        assert_near(saving(&result, "host_changed"), 4_400.0 * REWRITE_USD, 1e-6);
        assert!(!result.to_string().contains("secret"));
    }
}

#[test]
fn two_gateways_before_one_cache_are_one_host() {
    let result = explain(billed_chat(&[], |turn, line| {
        line["url"] = format!("https://gateway-{}.example/v1/messages", turn % 2).into();
    }));
    assert_eq!(named(&result), [""; 0]);
    let agreement = &result["agreement"];
    assert_eq!(agreement["replayed_usd"], agreement["billed_usd"]);
}

#[test]
fn a_gateway_that_removes_the_long_ttl_is_the_cause_of_the_expiries() {
    let mut lines = billed_chat(&[2, 3, 4], |turn, line| {
        *line = delayed(line.take(), 1_800 * turn.saturating_sub(1) as u64);
    });
    for line in &mut lines {
        line["request"]["system"][0]["cache_control"]["ttl"] = "1h".into();
        newest(line)[0]["cache_control"]["ttl"] = "1h".into();
    }
    let result = explain(lines);
    assert_eq!(
        named(&result),
        ["s-2 expired -", "s-3 expired -", "s-4 expired -"]
    );
    assert_eq!(
        group(&result, "expired")["lost_tokens"],
        3_800 + 4_400 + 5_000
    );
    assert_says(&group(&result, "expired")["fix"], "gateway");
    assert!(warning(&result, "ttl_denied").starts_with("5 requests"));
}

#[test]
fn markers_that_the_logger_dropped_are_inferred_from_the_bills() {
    // The second chat reads the 2,900 tokens of tools and policy that the first one wrote.
    let calls = [
        ("a", 0, 0),
        ("a", 1, 3_200),
        ("b", 0, 2_900),
        ("b", 1, 3_200),
    ];
    let lines = calls.map(|(session, turn, read)| {
        let mut line = delayed(bare(session, turn), if session == "b" { 100 } else { 0 });
        bill(&mut line, read, 3_200 + 600 * turn - read);
        line
    });
    let replay = on_lines("replay", lines.clone());
    let billed = (9_300.0 * 0.30 + 4_700.0 * 3.75) / 1e6;
    assert_near(number(&replay["totals"]["usd"]), billed, 1e-6);
    assert!(warning(&replay, "inferred_markers").contains("4 requests"));
    assert_eq!(named(&explain(lines)), [""; 0]);
}

/// Calls to OpenAI with these prompt sizes and reads, each edited by `edit`.
fn on_openai(bills: &[(usize, usize)], edit: impl Fn(usize, &mut Value)) -> Vec<Value> {
    let line = |(turn, &(size, read))| {
        let mut line = bare("s", turn);
        let policy = json!({"role": "system", "content": system(&mut line["request"]).take()});
        messages(&mut line["request"]).insert(0, policy);
        line["request"] = json!({"model": "gpt-4o", "messages": line["request"]["messages"]});
        line["response"]["usage"] = json!({
            "prompt_tokens": size, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": read},
        });
        edit(turn, &mut line["request"]);
        line
    };
    bills.iter().enumerate().map(line).collect()
}

#[test]
fn a_change_of_tier_is_a_change_of_setting_and_its_saving_comes_with_a_caution() {
    let lines = on_openai(
        &[(2_300, 0), (2_900, 2_176), (3_500, 0)],
        |turn, request| {
            request["service_tier"] = ["auto", "default", "priority"][turn].into();
        },
    );
    assert_says(
        &only(lines.clone(), "s-2 settings_changed settings")["detail"],
        "service_tier",
    );
    let page = support::run("explain", Scratch::new().lines("calls.jsonl", lines)).stdout;
    assert!(page.find("can miss").unwrap() < page.find("fix saves").unwrap());
}

#[test]
fn a_miss_on_a_logged_prompt_does_not_ask_for_the_prompt_to_be_logged() {
    let best_effort = explain(on_openai(&[(2_300, 0), (2_900, 0)], |_, _| ()));
    assert_says(
        &group(&best_effort, "unexplained")["fix"],
        "can miss an unchanged prompt",
    );
    let promised = explain(billed_chat(&[3], |_, _| ()));
    assert_says(&group(&promised, "unexplained")["fix"], "after the logger");
}

#[test]
fn what_the_server_added_to_a_prompt_is_no_loss() {
    // Search results make 30,000 tokens of a prompt that has under 12,000 bytes.
    let result = explain(on_openai(&[(30_000, 0), (31_000, 0)], |_, _| ()));
    assert_eq!(result["lost_tokens"], 0);
}

#[test]
fn a_miss_within_seconds_of_the_ttl_is_an_expiry() {
    let lines = billed_chat(&[3], |turn, line| {
        *line = delayed(line.take(), if turn >= 3 { 267 } else { 0 });
    });
    assert_says(&only(lines, "s-3 expired -")["detail"], "4m57s");
}

#[test]
fn a_clock_that_runs_behind_does_not_turn_a_chat_around() {
    for session in [json!("s"), Value::Null] {
        let lines = billed_chat(&[], |turn, line| {
            line["timestamp"] = (1_790_000_000 + [0, 8, 5, 14, 11][turn]).into();
            line["session"] = session.clone();
        });
        let result = explain(lines);
        assert_eq!(list(&result["misses"]).len(), 1);
        assert_eq!(
            result["agreement"]["replayed_usd"],
            result["agreement"]["billed_usd"]
        );
    }
}

#[test]
fn chats_that_open_alike_stay_apart() {
    let line = |chat: usize, turn: usize| {
        let mut line = delayed(bare(&format!("c{chat}"), turn), 7 * chat as u64);
        line["session"] = Value::Null;
        for (message, words) in messages(&mut line["request"])
            .iter_mut()
            .zip(["Hi", "Hello!"])
        {
            message["content"][0] = text(words.into());
        }
        marked(line)
    };
    let lines: Vec<Value> = (0..24).map(|call| line(call / 4, call % 4)).collect();
    let mut billed = lines.clone();
    billed.iter_mut().for_each(|line| bill(line, 0, 3_000));
    let sessions = on_lines("cost --by session", billed);
    let sizes: Vec<_> = list(&sessions["groups"])
        .iter()
        .map(|it| &it["requests"])
        .collect();
    assert_eq!(sizes, [4; 6]);
    assert_eq!(named(&explain(lines)), [""; 0]);
}

/// Ten calls of like size, ten minutes apart, that read nothing and have a session each.
fn unrelated_calls() -> Vec<Value> {
    let call = |number: usize| {
        json!({
            "type": "assistant", "sessionId": format!("s{number}"), "timestamp": 1_790_000_000 + 600 * number,
            "message": {"id": format!("msg_{number}"), "model": MODEL, "usage": {
                "input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 1,
                "cache_creation_input_tokens": 20_050 + 100 * (number % 2),
            }},
        })
    };
    (0..10).map(call).collect()
}

#[test]
fn single_calls_of_like_size_get_a_range_and_no_promise() {
    let result = on_lines("ttl", unrelated_calls());
    assert_eq!(result["saving"]["usd"], 0.0);
    // At best nine calls read 20,000 tokens at $0.30 in place of writing them at $3.75: $0.62.
    assert!(warning(&result, "undecided_sharing").contains("between $0 and $0.62"));
    assert_eq!(explain(unrelated_calls())["lost_tokens"], 0);
}
