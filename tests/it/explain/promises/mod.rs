//! Each fix, applied to random applications, saves what `explain` promised.

mod application;
mod biller;

use application::{Fault, applications};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::*;

const APPLICATIONS_PER_FAULT: usize = 4;
/// A promise may be off by this share of the bill.
const TOLERANCE: f64 = 0.03;

/// Each fault, with its cause and the words of the fix that the application's author follows.
const FIXES: [(Fault, &str, &str); 17] = [
    (Fault::Clock, "timestamp", "after the last marker"),
    (Fault::LateTool, "tools_changed", "from the start"),
    (Fault::ShuffledTools, "reordered", "Sort tools"),
    (Fault::TrailingSpace, "whitespace", "Trim each part"),
    (Fault::CurlyQuotes, "formatting", "one kind of quote"),
    (Fault::UserFirst, "per_user", "share first"),
    (Fault::Documents, "layer_changed", "after the last marker"),
    (
        Fault::GrowingMemory,
        "layer_changed",
        "add each update to the history",
    ),
    (Fault::MovingNote, "history_rewritten", "Only append"),
    (Fault::RewrittenState, "history_rewritten", "Only append"),
    (
        Fault::ToolChoice,
        "settings_changed",
        "Choose the settings once",
    ),
    (Fault::LongTurn, "lookback", "Keep a marker"),
    (Fault::ShortPrompt, "below_minimum", "Lengthen"),
    (Fault::NoHistoryMarker, "unmarked", "Put a marker"),
    (Fault::Burst, "concurrent", "Send one request first"),
    (Fault::LongPauses, "expired", "1h"),
    (Fault::TwoHosts, "host_changed", "one host"),
];

#[test]
fn each_fix_saves_what_was_promised_and_then_passes_the_gate() {
    let mut runner = TestRunner::deterministic();
    let mut broken_promises = Vec::new();
    for (fault, cause, words) in FIXES {
        for _ in 0..APPLICATIONS_PER_FAULT {
            let application = applications().new_tree(&mut runner).unwrap().current();
            let [mut faulty, mut fixed] = [false, true].map(|it| application.log(fault, it));
            let paid = biller::bill(&mut faulty);
            let saved = paid - biller::bill(&mut fixed);
            let result = explain(faulty);
            let offer = list(&result["causes"])
                .iter()
                .find(|it| it["cause"] == cause);
            let is_kept = offer.is_some_and(|offer| {
                let promised = offer["saving_usd"].as_f64().unwrap_or(f64::NAN);
                offer["fix"].as_str().unwrap().contains(words)
                    && (promised - saved).abs() <= TOLERANCE * paid
            });
            let gate = support::run("check", Scratch::new().lines("calls.jsonl", fixed));
            if !is_kept || gate.code != 0 {
                broken_promises.push(format!(
                    "{fault:?} saved {saved:.4} of {paid:.4}, gate {}, in {application:?}: {}",
                    gate.code, result["causes"]
                ));
            }
        }
    }
    assert!(broken_promises.is_empty(), "{}", broken_promises.join("\n"));
}
