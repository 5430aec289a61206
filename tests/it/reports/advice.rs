//! What a report tells its reader to do, and why it says that a day or a session was dear.

use serde_json::{Value, json};

use super::{html, written};
use crate::support::*;

/// A Claude Code reply without output. At this model a million tokens cost $0.30 to read, $3.75 to
/// write for 5m and $6 to write for 1h.
fn reply(session: &str, seconds: i64, read: u64, written: u64, ttl: &str) -> Value {
    let usage = json!({
        "input_tokens": 0,
        "output_tokens": 0,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {format!("ephemeral_{ttl}_input_tokens"): written},
    });
    // The logs begin at 00:00 UTC on 1 June 2026.
    let time = jiff::Timestamp::from_second(1_780_272_000 + seconds).unwrap();
    let id = format!("msg_{session}_{seconds}");
    let message = json!({"id": id, "model": "claude-sonnet-4-6", "usage": usage});
    json!({"type": "assistant", "sessionId": session, "timestamp": time.to_string(), "message": message})
}

const DAY: i64 = 86_400;

/// 200 requests a minute apart, each of which reads all before it and adds 2,000 tokens.
fn long_session(name: &'static str, start: i64) -> impl Iterator<Item = Value> {
    (0..200).map(move |turn| reply(name, start + 60 * turn as i64, 2_000 * turn, 2_000, "5m"))
}

/// Requests 50 minutes apart under 5m, so that each writes its 150,000 tokens again.
fn slow_session(name: &'static str, count: i64) -> impl Iterator<Item = Value> {
    (0..count).map(move |turn| reply(name, 3_000 * turn, 0, 150_000, "5m"))
}

fn first_screen(page: &str) -> &str {
    page.split_once("<nav>").unwrap().0
}

#[test]
fn a_long_session_is_explained_by_its_length_and_gets_a_limit_with_its_catch() {
    let scratch = Scratch::new();
    let logs = scratch.lines("log.jsonl", long_session("long", 0));
    let page = html(&logs);
    // It reads 2,000 × (0 + 1 + … + 199) = 39.8M tokens for $11.94, and writes 0.4M for $1.50.
    for words in [
        "You spent $13.44.",
        "$11.94 (89%), paid for reading old text again",
        "shows the model less of its history",
        "On a subscription",
        "<b>The catch:</b> The model sees a summary",
        "<pre>&quot;autoCompactWindow&quot;: ",
    ] {
        assert!(first_screen(&page).contains(words), "{words}");
    }
    assert!(page.contains("Its length made it dear: its 200 requests read up to 400.0k tokens"));
    let report = json("report", &logs);
    assert_eq!(report["changes"][0]["effect"], "removes");
    assert_eq!(report["savings"][0]["effect"], "removes");
}

#[test]
fn savings_on_the_same_requests_are_not_added() {
    let scratch = Scratch::new();
    let lines = long_session("long", 0).chain(slow_session("slow", 3));
    let logs = scratch.lines("log.jsonl", lines.chain(slow_session("slower", 8)));
    let report = json("report", &logs);
    // 1h turns nine writes of 150,000 tokens into reads, and makes the other 700,000 written dearer.
    let ttl = item(&report["changes"], "kind", "ttl");
    assert_near(
        number(&ttl["usd"]),
        9.0 * 0.15 * (3.75 - 0.3) - 0.7 * (6.0 - 3.75),
        1e-9,
    );
    let limit = item(&report["changes"], "kind", "compaction");
    let most = list(&report["savings"]).last().unwrap();
    assert_eq!(
        number(&most["usd"]),
        number(&ttl["usd"]).max(number(&limit["usd"]))
    );
    assert_eq!(
        item(&report["savings"], "effect", "none")["usd"],
        ttl["usd"]
    );
}

#[test]
fn the_ttl_section_says_what_is_set_what_to_set_and_what_the_other_choice_costs() {
    let scratch = Scratch::new();
    let page = html(&scratch.lines("log.jsonl", slow_session("slow", 8)));
    // Eight writes at $0.5625 become one at $0.90 and seven reads at $0.045: $3.285 less.
    assert!(page.contains("<dt>Set now</dt><dd>5m for main threads"));
    assert!(page.contains("<dt>What to set</dt><dd>1h on every marker. It saves $3.2"));
    assert!(page.contains("5m on every marker would cost $3.2"));
    assert!(first_screen(&page).contains("<pre>&quot;promptCacheTtl&quot;: &quot;1h&quot;</pre>"));
    assert!(page.contains("Of 7 gaps in main threads, 7 lasted over 5m and 0 over 1h."));
}

#[test]
fn a_ttl_that_has_been_set_since_is_no_saving() {
    let scratch = Scratch::new();
    let later = (0..8).map(|turn| {
        let read = if turn == 0 {
            0
        } else {
            150_000 + 100 * (turn - 1)
        };
        let written = 150_000 + 100 * turn - read;
        reply("later", 30 * DAY + 3_000 * turn as i64, read, written, "1h")
    });
    let logs = scratch.lines("log.jsonl", slow_session("slow", 8).chain(later));
    let report = json("report", &logs);
    assert!(number(&report["ttl"]["saving"]["usd"]) > 3.0);
    assert!(
        list(&report["changes"])
            .iter()
            .all(|it| it["kind"] != "ttl")
    );
    assert!(html(&logs).contains("<dd>Keep 1h on every marker."));
}

#[test]
fn a_ttl_that_was_set_only_yesterday_counts_as_set() {
    let scratch = Scratch::new();
    let since = |session: &'static str| {
        (0..10).map(move |turn| {
            let read = 1_000 * turn;
            reply(session, DAY + 60 * turn as i64, read, 1_000, "1h")
        })
    };
    let lines = slow_session("slow", 8).chain(since("a")).chain(since("b"));
    let logs = scratch.lines("log.jsonl", lines);
    assert!(run("ttl", &logs).stdout.starts_with("Keep 1h"));
    let report = json("report", &logs);
    assert_eq!(report["ttl"]["recommended"], "1h");
    assert_eq!(report["ttl"]["is_set"], true);
}

#[test]
fn a_few_priced_requests_do_not_choose_the_ttl_for_many_without_a_price() {
    let scratch = Scratch::new();
    let unpriced = slow_session("slow", 8).map(|mut line| {
        line["message"]["model"] = "claude-opus-9".into();
        line
    });
    // These come a minute apart, so that 5m would suit them.
    let logs = scratch.lines(
        "log.jsonl",
        long_session("quick", 0).take(5).chain(unpriced),
    );
    assert_eq!(json("ttl", &logs)["recommended"], "1h");
    for command in ["ttl", "report"] {
        let text = run(command, &logs).stdout.replace('\n', " ");
        assert!(text.contains("\"promptCacheTtl\": \"1h\""), "{text}");
        assert!(
            !text.contains("\"5m\"") && !text.contains("Leave the"),
            "{text}"
        );
    }
}

#[test]
fn the_gaps_of_main_threads_and_subagents_are_shown_apart() {
    let page = html(&sample("coding-agent"));
    for threads in ["main threads", "subagents"] {
        assert!(page.contains(&format!("Gaps between the requests of {threads}")));
    }
}

#[test]
fn the_dearest_day_links_to_its_sessions_in_the_readers_time_zone() {
    let scratch = Scratch::new();
    // Six sessions of $0.75 have a day each. Three of $0.375 share 23:00 UTC on 10 June.
    let apart = (0..6).map(|day| reply(&format!("apart-{day}"), day * DAY, 0, 200_000, "5m"));
    let together =
        (0..3).map(|it| reply(&format!("busy-{it}"), 10 * DAY - 3_600, 0, 100_000, "5m"));
    let logs = scratch.lines("log.jsonl", apart.chain(together));
    let page = written("report --timezone Asia/Tokyo -o", "report.html", &logs);
    assert!(first_screen(&page).contains("(Asia/Tokyo)"));
    assert!(page.contains("The dearest day was 11 Jun 2026, with $1.1"));
    for (session, number) in (0..3).zip(7..) {
        assert!(page.contains(&format!("<a href=\"#session-{number}\">busy-{session}</a>")));
        let (before, _) = page
            .split_once(&format!("<div id=\"session-{number}\">"))
            .unwrap();
        assert!(
            before
                .lines()
                .last()
                .unwrap()
                .contains(&format!("<b>busy-{session}</b>"))
        );
    }
}

#[test]
fn a_session_of_many_requests_lists_every_miss() {
    let scratch = Scratch::new();
    // All but the first of 700 requests come after the cache has expired.
    let logs = scratch.lines("log.jsonl", slow_session("slow", 700));
    let session = &json("report", &logs)["sessions"][0];
    assert_eq!(item(&session["causes"], "cause", "expired")["count"], 699);
    let page = html(&logs);
    let (_, list) = page.split_once("Each of its ").unwrap();
    let (list, _) = list.split_once("</table>").unwrap();
    assert_eq!(list.matches(">expired</td>").count(), 699);
    assert!(page.contains("Misses made it dear"));
}

#[test]
fn an_application_is_offered_its_new_layout_first() {
    let page = html(&sample("layered-agent"));
    let (_, steps) = first_screen(&page)
        .split_once("<ol class=\"steps\">")
        .unwrap();
    assert!(
        steps
            .trim_start()
            .starts_with("<li><h3>Give the prompt a new layout")
    );
    assert!(!first_screen(&page).contains("subscription"));
}

#[test]
fn a_doubtful_total_is_called_so_and_the_parsers_words_stay_closed() {
    let scratch = Scratch::new();
    let line = reply("s", 0, 0, 200_000, "5m");
    let page = html(&scratch.file("acme.jsonl", format!("{line}\nnot json\n{line}\n")));
    assert!(
        page.contains("You spent at least $0.75.") && first_screen(&page).contains("lower bound")
    );
    let (before, _) = page.split_once("acme.jsonl").unwrap();
    assert!(before.rfind("<details>") > before.rfind("</details>"));

    let unbilled = html(&super::lacking(&scratch)[0].0);
    assert!(first_screen(&unbilled).contains("Take the savings as rough"));
}

#[test]
fn a_chart_keeps_the_marks_of_its_rows_and_explains_its_colours() {
    let logs = sample("layered-agent");
    let chart = |options: &str| written(&format!("compare {options} --plot"), "plot.svg", &logs);
    let strategies = chart("--strategy recorded,hermes,hindsight");
    for words in [
        "changes what the model sees",
        "best case",
        "what happened",
        "a yardstick",
    ] {
        assert!(strategies.contains(words), "{words}");
    }
    assert!(chart("--provider anthropic,deepseek").contains("estimate; best case"));
    let plain = chart("--strategy recorded,automatic");
    assert!(
        !plain.contains("model sees")
            && !plain.contains("estimate")
            && !plain.contains("best case")
    );
    assert!(html(&logs).contains("<dt>automatic</dt><dd>One marker, on the last message."));
}
