//! Real API calls. Each recording is replayed by itself.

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
