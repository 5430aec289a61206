//! Real API calls. Each recording is replayed by itself.

use std::collections::HashSet;
use std::fs;

use crate::support::{self, list, number};

/// Reads compared, and those predicted exactly, in one provider's recordings.
fn score(provider: &str, recordings: usize) -> (f64, f64) {
    let files = fs::read_dir(support::real(&format!("captures/{provider}"))).unwrap();
    let scores = files.map(|file| {
        let path = file.unwrap().path();
        let result = support::json("validate --strict", &path);
        let calls = fs::read_to_string(&path).unwrap().lines().count();
        assert!(
            list(&result["requests"]).len() >= calls,
            "{}",
            path.display()
        );
        (number(&result["compared"]), number(&result["exact"]))
    });
    let scores: Vec<_> = scores.collect();
    assert_eq!(scores.len(), recordings);
    scores
        .iter()
        .fold((0.0, 0.0), |sum, score| (sum.0 + score.0, sum.1 + score.1))
}

/// The floors are the scores that the docs give, rounded down.
#[test]
#[ignore = "needs the real data"]
fn each_provider_scores_as_documented() {
    for (provider, recordings, floor) in [
        ("anthropic", 105, 0.8),
        ("bedrock", 13, 0.4),
        ("openrouter", 7, 0.75),
        ("openai", 53, 0.2),
    ] {
        let (compared, exact) = score(provider, recordings);
        assert!(
            compared > 0.0 && exact >= floor * compared,
            "{provider}: {exact} of {compared}"
        );
    }
}

/// A session's first call can read what an earlier run left, so this scores the calls after it. One
/// that reads nothing, as predicted, counts as right here.
#[test]
#[ignore = "needs the real data"]
fn the_later_calls_of_a_session_are_predicted() {
    for (provider, fewest, floor) in [
        ("anthropic", 300, 0.9),
        ("bedrock", 1, 0.75),
        ("openrouter", 1, 0.9),
        ("openai", 1, 0.45),
        ("gemini", 1, 0.5),
    ] {
        let (mut scored, mut exact) = (0_u32, 0_u32);
        for file in fs::read_dir(support::real(&format!("captures/{provider}"))).unwrap() {
            let path = file.unwrap().path();
            let [validated, replayed] = ["validate", "replay"].map(|it| support::json(it, &path));
            let mut sessions = HashSet::new();
            let calls = list(&validated["requests"]).iter();
            for (call, row) in calls.zip(list(&replayed["requests"])) {
                if !sessions.insert(row["session"].as_str()) && call["scored"] == true {
                    scored += 1;
                    exact += u32::from(call["billed_read"] == call["predicted_read"]);
                }
            }
        }
        assert!(
            scored >= fewest && f64::from(exact) >= floor * f64::from(scored),
            "{provider}: {exact} of {scored}"
        );
    }
}
