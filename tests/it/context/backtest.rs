//! Does a simulated compaction cost what a real one did?
//!
//! For each real compaction, its session is continued as if nothing had happened: the next requests
//! keep their times and output, but grow at the pace of those before. That traffic is replayed with the
//! rule that `context` learns from the other sessions, and set beside the real bill. The logs have no
//! bill for the summary call, so both sides leave it out.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Scratch, item, json, list, number, real, run};

const SPAN: usize = 20;

/// The lines of an exported trace.
struct Trace {
    /// The header and the threads.
    others: Vec<Value>,
    calls: Vec<Value>,
}

fn size(call: &Value) -> u64 {
    let counts = list(&call["billed"])[..4].iter();
    counts.map(|count| count.as_u64().unwrap()).sum()
}

fn is_compacted(call: &Value) -> bool {
    call["compacted"] == true
}

impl Trace {
    fn of(logs: &Path) -> Trace {
        let scratch = Scratch::new();
        let file = scratch.path().join("trace.jsonl");
        assert_eq!(
            run(&format!("export --trace -o {}", file.display()), logs).code,
            0
        );
        let text = std::fs::read_to_string(file).unwrap();
        let lines = text
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let (calls, others): (Vec<_>, _) = lines.partition(|line| line["call"].is_object());
        let calls = calls
            .into_iter()
            .map(|mut line| line["call"].take())
            .collect();
        Trace { others, calls }
    }

    fn session(&self, call: &Value) -> &Value {
        let mut threads = self.others.iter().map(|line| &line["thread"]);
        &threads.find(|it| it["n"] == call["thread"]).unwrap()["session"]
    }

    /// A file with these calls in place of the trace's own.
    fn save(&self, calls: Vec<Value>, scratch: &Scratch) -> PathBuf {
        let mut lines = self.others.clone();
        lines[0]["cachereplay_trace"]["calls"] = calls.len().into();
        let mut numbers = HashMap::new();
        for (mut call, number) in calls.into_iter().zip(1..) {
            numbers.insert(call["n"].as_u64(), number);
            call["n"] = number.into();
            call["parent"] = numbers.get(&call["parent"].as_u64()).copied().into();
            lines.push(json!({"call": call}));
        }
        scratch.lines("trace.jsonl", lines)
    }

    /// What these calls' bills come to, without their output.
    fn prompt_usd(&self, mut calls: Vec<Value>) -> f64 {
        calls
            .iter_mut()
            .for_each(|call| call["billed"][4] = 0.into());
        self.usd(calls)
    }

    fn usd(&self, calls: Vec<Value>) -> f64 {
        number(&json("cost", self.save(calls, &Scratch::new()))["totals"]["usd"])
    }

    /// The rule that `context` makes of the other sessions, at a limit that `call` is the first to pass.
    fn rule_from_others(&self, call: &Value, over: u64) -> String {
        let threads = self.others.iter().map(|line| &line["thread"]);
        let session = self.session(call);
        let own: Vec<&Value> = threads
            .filter(|it| it["session"] == *session)
            .map(|it| &it["n"])
            .collect();
        let others = self.calls.iter().filter(|it| !own.contains(&&it["thread"]));
        let result = json(
            "context",
            self.save(others.cloned().collect(), &Scratch::new()),
        );
        let limit = &result["thresholds"][0];
        let strategy = limit["strategy"].as_str().unwrap();
        strategy.replace(
            &format!("over = {}", limit["over"]),
            &format!("over = {over}"),
        )
    }

    /// The calls `after` a compaction, with the bills that a replay predicts for them.
    fn predicted(&self, before: &[&Value], after: &[&Value]) -> Vec<Value> {
        let last = before[before.len() - 1];
        let pace = size(last).saturating_sub(size(before[0])) / (before.len() as u64 - 1);
        let pace = pace.max(1);
        let is_long = before.iter().rev().any(|call| call["billed"][3] != 0);
        let is_earlier = |it: &Value| number(&it["n"]) <= number(&last["n"]);
        let mut calls = self.calls.clone();
        calls.retain(|it| it["thread"] != last["thread"] || is_earlier(it));
        // A larger prompt earlier in the thread would set the rule off too soon.
        let is_own = |it: &Value| it["thread"] == last["thread"];
        let larger = calls.iter().rfind(|it| is_own(it) && size(it) > size(last));
        let larger = larger.and_then(|it| it["n"].as_u64());
        calls.retain(|it| !is_own(it) || it["n"].as_u64() > larger);
        for (&call, step) in after.iter().zip(0..) {
            let mut call = call.clone();
            let writes = if is_long { [0, pace] } else { [pace, 0] };
            let read = size(last) + step * pace;
            call["billed"] = json!([0, read, writes[0], writes[1], call["billed"][4]]);
            call["compacted"] = false.into();
            calls.push(call);
        }
        calls.sort_by_key(|call| call["n"].as_u64());
        // A made-up bill that reads everything would claim that the cache outlived each long pause.
        let lifetime = if is_long { 3_600 } else { 300 };
        let start = |call: &Value| {
            call["start"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_second()
        };
        let earlier = std::iter::once(last).chain(after.iter().copied());
        for (earlier, call) in earlier.zip(after) {
            if start(call) - start(earlier) > lifetime || call["model"] != earlier["model"] {
                let call = calls.iter_mut().find(|it| it["n"] == call["n"]).unwrap();
                call["billed"][if is_long { 3 } else { 2 }] = size(call).into();
                call["billed"][1] = 0.into();
            }
        }

        let scratch = Scratch::new();
        let rule = scratch.file("rule.toml", self.rule_from_others(last, size(last)));
        let words = format!("replay --strategy {}", rule.display());
        let replay = json(&words, self.save(calls, &scratch));
        let line = |call: &Value| item(&replay["requests"], "id", call["id"].as_str().unwrap());
        assert!(
            line(after[0])["overhead"].is_object(),
            "no compaction at {}",
            after[0]
        );
        let with_prediction = |&call: &&Value| {
            let keys = ["uncached", "read", "write_short", "write_long", "output"];
            let mut predicted = call.clone();
            predicted["billed"] = json!(keys.map(|key| &line(call)["simulated"][key]));
            predicted
        };
        after.iter().map(with_prediction).collect()
    }
}

/// The mean of the errors' sizes, the largest, and the error of the sum, all as shares of the bill.
fn errors(pairs: &[(f64, f64)]) -> [f64; 3] {
    let each = pairs
        .iter()
        .map(|(predicted, billed)| (predicted / billed - 1.0).abs());
    let predicted: f64 = pairs.iter().map(|pair| pair.0).sum();
    let billed: f64 = pairs.iter().map(|pair| pair.1).sum();
    [
        each.clone().sum::<f64>() / pairs.len() as f64,
        each.fold(0.0, f64::max),
        predicted / billed - 1.0,
    ]
}

#[test]
#[ignore = "needs the real logs"]
fn the_published_error_is_that_of_the_real_compactions() {
    let page =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/context.md"));
    let mut rows = Vec::new();
    for (title, client) in [
        ("Claude Code", "claude-code"),
        ("Codex", "codex"),
        ("pi", "pi"),
    ] {
        let trace = Trace::of(&real(&format!("logs/{client}")));
        let mut whole = Vec::new();
        let mut prompts = Vec::new();
        for call in trace.calls.iter().filter(|call| is_compacted(call)) {
            let thread = trace
                .calls
                .iter()
                .filter(|it| it["thread"] == call["thread"]);
            let thread: Vec<&Value> = thread.collect();
            let (earlier, later) =
                thread.split_at(thread.iter().position(|it| *it == call).unwrap());
            let before = &earlier[earlier.len().saturating_sub(SPAN + 1)..];
            let after = &later[..later.len().min(SPAN)];
            // Claude Code marks its pruning of old results as a compaction too.
            if size(call) * 10 > size(before[before.len() - 1]) * 7 {
                continue;
            }
            let billed: Vec<Value> = after.iter().copied().cloned().collect();
            if trace.usd(billed.clone()) == 0.0 {
                continue;
            }
            let predicted = trace.predicted(before, after);
            whole.push((trace.usd(predicted.clone()), trace.usd(billed.clone())));
            prompts.push((trace.prompt_usd(predicted), trace.prompt_usd(billed)));
        }
        println!("{title}: {prompts:.2?}");
        let [mean, worst, sum] = errors(&prompts).map(|share| share * 100.0);
        let [_, _, with_output] = errors(&whole).map(|share| share * 100.0);
        let count = prompts.len();
        rows.push(format!(
            "| {title} | {count} | {mean:.0}% | {worst:.0}% | {sum:+.0}% | {with_output:+.0}% |"
        ));
    }
    let rows = rows.join("\n");
    assert!(
        page.unwrap().contains(&rows),
        "docs/context.md should have\n{rows}"
    );
}
