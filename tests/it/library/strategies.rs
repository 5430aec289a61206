//! A strategy that is written in Rust goes wherever a preset does.

use cachereplay::{
    Analysis, Candidate, Catalog, Effect, Error, Grid, Loader, Marker, Outline, Planner, Strategy,
    ThreadStrategy, Tokens, Ttl,
};
use serde_json::json;

use super::calls::with_pause;

/// Marks the end of a prompt of over 5,000 tokens, for the long TTL.
struct LongEnd;

impl Strategy for LongEnd {
    fn name(&self) -> &str {
        "long-end"
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        if prompt.tokens() <= Tokens(5_000) {
            return Vec::new();
        }
        Vec::from_iter(prompt.end().map(|at| Marker::new(at, Ttl::Long)))
    }
}

/// Keeps state for each thread, and marks nothing.
struct Stateful;

impl Strategy for Stateful {
    fn name(&self) -> &str {
        "stateful"
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadStrategy + '_>> {
        Some(Box::new(Stateful))
    }
}

impl ThreadStrategy for Stateful {
    fn mark(&mut self, _: &Outline<'_>) -> Vec<Marker> {
        Vec::new()
    }
}

#[test]
fn it_is_ranked_beside_presets_with_its_saving() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls(with_pause())?;
    let grid = Grid::default().strategies([
        Candidate::custom(Stateful),
        "recorded".parse()?,
        Candidate::custom(LongEnd),
    ]);
    let comparison = Analysis::new(&trace, &catalog).compare(&grid, None)?;
    let rows = comparison.rows.iter().map(|row| {
        assert_eq!(row.effect, Effect::None);
        (
            &*row.strategy,
            row.totals.usd.usd(),
            row.saving_usd.unwrap().usd(),
        )
    });
    // Without markers, all 33,000 tokens cost $3 a million.
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            ("long-end", 0.0783, 0.01095),
            ("recorded", 0.08925, 0.0),
            ("stateful", 0.099, -0.00975),
        ]
    );
    Ok(())
}

#[test]
fn it_has_a_capacity_curve() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls(with_pause())?;
    let curve = Analysis::new(&trace, &catalog)
        .strategy(&Candidate::custom(LongEnd))
        .capacity(&["1M".parse().unwrap()])?;
    // The first two prompts fit, and are each read once, in whole blocks of 64 tokens.
    let (capacity, totals) = curve.points[0];
    assert_eq!(
        (capacity, totals.tokens.read),
        (Tokens(1_000_000), Tokens(9_984 + 10_944))
    );
    Ok(())
}

#[test]
fn it_is_planned_for_unless_it_keeps_state() -> Result<(), Error> {
    let catalog = Catalog::default();
    let planner = Planner::new(&catalog, "anthropic", Candidate::custom(LongEnd))?;
    let planned = |sentences| {
        let system = "Be brief and kind.\n".repeat(sentences);
        let messages = json!([{"role": "user", "content": "synthetic"}]);
        let body = json!({"model": "claude-sonnet-4-6", "system": system, "messages": messages});
        planner.plan(body).map(|plan| plan.body)
    };
    // A sentence has four words, so 5,000 of them are well over 5,000 tokens.
    assert_eq!(
        planned(5_000)?["messages"][0]["content"][0]["cache_control"],
        json!({"type": "ephemeral", "ttl": "1h"})
    );
    assert!(!planned(1)?.to_string().contains("cache_control"));

    for (strategy, why) in [
        (Candidate::custom(Stateful), "keeps state"),
        (Candidate::Hindsight, "no client can follow"),
    ] {
        let refusal = Planner::new(&catalog, "anthropic", strategy).err().unwrap();
        assert!(refusal.to_string().contains(why), "{refusal}");
    }
    Ok(())
}
