//! Generated applications: each what-if must come to what the independent biller charges.

use std::collections::BTreeSet;
use std::ops::Range;

use super::*;
use crate::application::{Application, Layout, Place, Rate, Style};

const TOLERANCE: f64 = 0.03;

/// The strategy that describes a tiered layout. It selects by rate, so each rate must be found.
fn strategy(layout: Layout) -> String {
    let mut rules = String::from("version = 1\n");
    let rates = [
        Rate::Never,
        Rate::Project,
        Rate::User,
        Rate::Session,
        Rate::Turn,
        Rate::Request,
    ];
    for rate in rates {
        let at = format!("{:?}", layout.place(rate)).to_lowercase();
        rules += &format!("[[place]]\nchanges = ['{}']\nat = '{at}'\n", rate.name());
    }
    for at in ["stable", "system", "message"] {
        rules += &format!("[[mark]]\nat = '{at}'\n");
    }
    rules
}

fn assert_what_ifs_hold(seeds: Range<u64>) {
    let mut misses = Vec::new();
    let mut worst: f64 = 0.0;
    for seed in seeds {
        let application = Application::generate(seed);
        let recorded = application.send(Layout::AsWritten);
        let each_turn = [Place::Turn, Place::Tail, Place::System][seed as usize % 3];
        let layout = Layout::Tiered { each_turn };
        let truth = application.send(layout).usd;
        let scratch = Scratch::new();
        let file = scratch.file("tiered.toml", strategy(layout));
        for (form, lines) in [("text", recorded.log), ("hashes", recorded.hashed)] {
            let log = scratch.lines(&format!("{form}.jsonl"), lines);
            let replay = json(&format!("replay --strategy {}", file.display()), log);
            let error = number(&replay["totals"]["usd"]) / truth - 1.0;
            worst = worst.max(error.abs());
            if error.abs() > TOLERANCE {
                let styles = &application.styles;
                misses.push(format!("seed {seed}, {form}, {styles:?}: {error:+.3}"));
            }
        }
    }
    println!("the largest error is {:.2}%", 100.0 * worst);
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn another_layout_is_priced_within_three_percent_with_and_without_text() {
    assert_what_ifs_hold(0..12);
}

/// The cost of `log` under a strategy with these `rules`.
fn what_if(log: Vec<Value>, rules: &str) -> f64 {
    let scratch = Scratch::new();
    let replay = with_file(
        "replay --strategy",
        rules,
        &scratch.lines("calls.jsonl", log),
    );
    number(&replay["totals"]["usd"])
}

#[test]
fn a_harmful_layout_is_priced_within_three_percent_with_and_without_text() {
    for seed in 0..6 {
        // A layered log lists the system prompt in the order in which it is sent, and no tail.
        let mut application = Application::generate(seed);
        for call in &mut application.calls {
            call.sections.retain(|it| it.rate != Rate::Request);
            call.sections.sort_by_key(|it| it.rate);
        }
        let recorded = application.send(Layout::Tiered {
            each_turn: Place::System,
        });
        for call in &mut application.calls {
            call.sections.sort_by_key(|it| it.rate == Rate::Never);
        }
        let truth = application.send(Layout::AsWritten).usd;
        let rules = "place = [{ changes = ['never'], at = 'end' }]";
        for log in [recorded.log, recorded.hashed] {
            assert_near(what_if(log.clone(), ""), recorded.usd, TOLERANCE);
            assert_near(what_if(log, rules), truth, TOLERANCE);
        }
    }
}

#[test]
fn a_layer_sent_with_the_turn_goes_before_the_text_that_follows_the_last_marker() {
    for seed in 0..6 {
        let application = Application::generate(seed);
        let [recorded, with_turn] = [Place::System, Place::Turn]
            .map(|each_turn| application.send(Layout::Tiered { each_turn }));
        let rules = "place = [{ changes = ['turn'], at = 'turn' }]";
        assert_near(what_if(recorded.log, rules), with_turn.usd, TOLERANCE);
    }
}

#[test]
#[ignore = "slow"]
fn many_more_applications_are_priced_within_three_percent() {
    assert_what_ifs_hold(12..48);
}

#[test]
fn each_titled_section_is_one_row_and_a_written_layer_file_changes_nothing() {
    for seed in 0..8 {
        let application = Application::generate(seed);
        let scratch = Scratch::new();
        let log = scratch.lines("calls.jsonl", application.send(Layout::AsWritten).log);
        let file = scratch.path().join("layers.toml");
        let found = json(&format!("layers -o {}", file.display()), &log);
        let prompts = list(&found["prompts"]);
        assert_eq!(prompts.len(), application.styles.len(), "seed {seed}");

        let mut seen = BTreeSet::new();
        let firsts = application.calls.iter().filter(|it| seen.insert(it.prompt));
        for (call, prompt) in firsts.zip(prompts) {
            if application.styles[call.prompt] != Style::Paragraphs {
                let sections = call.sections.iter();
                let sections = sections.map(|it| format!("{} {}", it.name, it.rate.name()));
                let own = list(&found["layers"]).iter();
                let own = own.filter(|layer| layer["prompt"] == prompt["name"]);
                let own = Vec::from_iter(own.map(row));
                assert_eq!(own, Vec::from_iter(sections), "seed {seed}");
            }
        }
        let again = json(&format!("layers --layers {}", file.display()), &log);
        assert_eq!(again["warnings"], found["warnings"], "seed {seed}");
        assert_eq!(rows(&again), rows(&found), "seed {seed}");
    }
}
