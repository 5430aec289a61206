//! Record, optimize, apply: an independent biller charges what was promised.

use std::fs;

use super::*;
use crate::application::{Application, Biller, Layout};
use crate::support::{self, assert_near, list, number, real, run};

/// Each distinct strategy of the frontier, with its effect and the cost that it promises.
fn frontier(log: &Path) -> Vec<(String, String, f64)> {
    let result = support::json("optimize --plannable --allow-freeze", log);
    let best = |best: &Value| {
        let [effect, strategy] = ["effect", "strategy"].map(|it| best[it].as_str().unwrap().into());
        (effect, strategy, number(&best["usd"]))
    };
    let mut frontier: Vec<(String, String, f64)> =
        list(&result["frontier"]).iter().map(best).collect();
    frontier.dedup_by(|a, b| a.1 == b.1);
    frontier
}

/// Closes the loop for one application, and gives each effect that lowered its bill further.
fn close_the_loop(seed: u64) -> Vec<String> {
    let scratch = Scratch::new();
    let catalog = Catalog::default();
    let application = Application::generate(seed);
    let recorded = application.send(Layout::AsWritten);
    let before = scratch.lines("before.jsonl", recorded.log);
    let mut effects = Vec::new();
    let mut cheapest = recorded.usd;
    for (effect, strategy, promise) in frontier(&before) {
        let strategy = scratch.file("best.toml", strategy);
        let planner = planner_of(&catalog, "anthropic", &strategy);
        let plan = |body, session: &str| applied(&planner, body, Some(session));
        let sent = application.send_through(Layout::AsWritten, plan);
        let off = 100.0 * (sent.usd / promise - 1.0);
        println!(
            "{seed} {:?} {effect}: ${:.3} promised ${promise:.3}, {off:+.2}%",
            application.styles, recorded.usd
        );
        assert_near(sent.usd, promise, 0.03);
        if sent.usd < cheapest {
            cheapest = sent.usd;
            let check = format!("check --strategy {}", strategy.display());
            let after = run(&check, scratch.lines("after.jsonl", sent.log));
            assert_eq!(after.code, 0, "{seed}: {}{}", after.stdout, after.stderr);
            assert_eq!(run(&check, &before).code, 1, "{seed}");
            effects.push(effect);
        }
    }
    effects
}

#[test]
fn the_bill_is_within_three_percent_of_the_promise_at_each_effect() {
    assert_eq!(close_the_loop(7), ["none", "moves", "freezes"]);
}

#[test]
#[ignore = "takes minutes"]
fn so_it_is_for_forty_applications() {
    for seed in 0..40 {
        assert!(
            close_the_loop(seed).iter().any(|it| it == "moves"),
            "{seed}"
        );
    }
}

/// What the biller charges for the input of the workload of `target/real/layouts`.
fn billed(on_the_way: impl Fn(Value, &str) -> Value) -> f64 {
    let log = fs::read_to_string(real("layouts/calls.jsonl")).unwrap();
    let mut lines: Vec<Value> = log
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    lines.sort_by(|a, b| number(&a["timestamp"]).total_cmp(&number(&b["timestamp"])));
    let mut biller = Biller::default();
    let bill = |mut line: Value| {
        let body = on_the_way(line["request"].take(), line["session"].as_str().unwrap());
        biller
            .bill(&body, number(&line["timestamp"]) as u64, 0)
            .usd()
    };
    lines.into_iter().map(bill).sum()
}

/// That workload was billed with another tokenizer, so its bills are compared as shares of the input
/// as recorded.
#[test]
#[ignore = "needs the real data"]
fn the_layouts_of_a_larger_workload_cost_what_they_were_billed() {
    let scratch = Scratch::new();
    let catalog = Catalog::default();
    let log = real("layouts/calls.jsonl");
    let totals = support::json("cost", &log)["totals"].take();
    let output = number(&totals["tokens"]["output"]) * 15.0 / 1e6;
    let scale = (number(&totals["usd"]) - output) / billed(|body, _| body);
    let cost = |planner: Planner<'_>| {
        output
            + scale
                * billed(|body, session| {
                    let plan = planner.apply(body, Some(session)).unwrap();
                    assert_eq!(plan.warnings, []);
                    plan.body
                })
    };
    // The bills are those of the folder's README.
    for (name, bill) in [
        ("clock-last", 14.45),
        ("tail", 8.23),
        ("turn", 8.99),
        ("turn-frozen", 6.64),
    ] {
        let planner = planner_of(
            &catalog,
            "anthropic",
            &real(&format!("layouts/{name}.toml")),
        );
        let cost = cost(planner.layers(real("layouts/layers.toml")).unwrap());
        println!("{name}: ${cost:.2}, billed ${bill}");
        assert_near(cost, bill, 0.03);
    }
    for (effect, strategy, promise) in frontier(&log) {
        let strategy = scratch.file("best.toml", strategy);
        let cost = cost(planner_of(&catalog, "anthropic", &strategy));
        println!("{effect}: ${cost:.2}, promised ${promise:.2}");
        // Markers alone cache little but the tools, whose size this log's bills do not show. The
        // promise takes them to be a sixth larger than they are, and this biller a seventh smaller.
        // So that strategy is held to its replay on the layered log, which has the true sizes.
        let replay = format!("replay --strategy {}", strategy.display());
        let at_true_sizes = || support::json(&replay, real("layouts/hashed.jsonl"));
        let expected = match &*effect {
            "none" => number(&at_true_sizes()["totals"]["usd"]),
            _ => promise,
        };
        assert_near(cost, expected, 0.03);
    }
}
