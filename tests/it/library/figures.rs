//! The typed figures of each answer, on calls that can be priced by hand.

use cachereplay::{Analysis, Catalog, Changes, Effect, Error, Loader, Money, StrategyFile, Tokens};
use serde_json::json;

use super::calls::{call, with_clock, with_pause};

#[test]
fn validation_has_the_blind_error_in_dollars() -> Result<(), Error> {
    let catalog = Catalog::default();
    let calls = [
        call(0, 0, 10_000),
        call(1, 10_000, 1_000),
        call(2, 0, 12_000),
    ];
    let trace = Loader::new(&catalog).read_calls(calls)?;
    let score = Analysis::new(&trace, &catalog).validate()?;
    // The second call is predicted exactly, at $0.00675. The third should have read 11,000 tokens
    // and written 1,000, for $0.00705, but wrote all 12,000, for $0.045.
    assert_eq!((score.compared, score.exact), (2, 1));
    assert_eq!(
        [
            score.billed_usd,
            score.predicted_usd,
            score.absolute_error_usd
        ]
        .map(Money::usd),
        [0.05175, 0.0138, 0.03795]
    );
    Ok(())
}

#[test]
fn the_long_ttl_has_one_saving_in_every_answer() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls(with_pause())?;
    let all = Analysis::new(&trace, &catalog);

    let advice = &all.ttl(&[])?.clients[0];
    assert_eq!(advice.client, "request-log");
    assert_eq!(advice.recommended.as_deref(), Some("1h"));
    assert_eq!(advice.saving_usd.usd(), 0.01095);

    // The miss wrote 11,000 tokens at $3.75 a million, which a hit would have read at $0.30.
    let loss = &all.explain()?.causes[0];
    assert_eq!((loss.usd.usd(), loss.effect), (0.03795, Effect::None));
    assert_eq!(loss.saving_usd, Some(advice.saving_usd));

    let report = all.report()?;
    let mut changes = report.changes.iter();
    assert!(changes.any(|it| it.usd == advice.saving_usd && it.effect == Effect::None));
    Ok(())
}

#[test]
fn a_clock_is_a_layer_and_moving_it_is_a_stronger_effect() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls([0, 1, 2].map(with_clock))?;
    let all = Analysis::new(&trace, &catalog);

    let layout = all.layers()?;
    let layers: Vec<_> = layout
        .layers
        .iter()
        .map(|it| (it.changes, it.versions))
        .collect();
    assert_eq!(layers, [(Changes::Request, 3), (Changes::Never, 1)]);
    // The bill shows that the marked system prompt has 3,000 tokens.
    let tokens: Tokens = layout.layers.iter().map(|layer| layer.tokens).sum();
    assert!(tokens.0.abs_diff(3_000) < 10, "{tokens}");

    let optimum = all.optimize()?;
    let [same, moved] = &optimum.frontier[..] else {
        panic!("{optimum:?}");
    };
    // No prefix comes twice, so the most that markers can do is to stay away: 9,000 tokens then
    // cost $3 a million in place of $3.75.
    assert_eq!(same.effect, Effect::None);
    assert_eq!([same.usd.usd(), same.saving_usd.usd()], [0.027, 0.00675]);
    // With the clock at the end, about 3,000 tokens are written once and read twice.
    assert_eq!(
        (moved.effect, optimum.effect),
        (Effect::Moves, Effect::Moves)
    );
    assert!((moved.usd.usd() - 0.01305).abs() < 0.0005, "{moved:?}");
    assert_eq!(moved.removed_tokens, Tokens::ZERO);
    moved.strategy.parse::<StrategyFile>()?;

    assert_eq!(all.report()?.changes[0].effect, Effect::Moves);
    Ok(())
}

#[test]
fn the_sources_of_context_add_up_to_the_prompts() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls(with_pause())?;
    let sources = &Analysis::new(&trace, &catalog).context()?.sources;
    let tokens: Tokens = sources.iter().map(|source| source.tokens).sum();
    let usd: Money = sources.iter().map(|source| source.usd).sum();
    assert_eq!(
        (tokens, usd.usd()),
        (Tokens(10_000 + 11_000 + 12_000), 0.08925)
    );
    Ok(())
}

#[test]
fn a_threshold_saves_what_it_costs_less_than_the_replay() -> Result<(), Error> {
    let catalog = Catalog::default();
    // A prompt that grows by 20,000 tokens a minute, to 400,000.
    let calls = (0..20).map(|minute| call(minute, minute * 20_000, 20_000));
    let trace = Loader::new(&catalog).read_calls(calls)?;
    let all = Analysis::new(&trace, &catalog);
    let recorded = all.replay()?.totals.usd;
    let context = all.context()?;
    assert!(context.thresholds.iter().any(|it| it.compactions > 0));
    for (threshold, shown) in context.thresholds.iter().zip(0..) {
        assert_eq!(threshold.usd + threshold.saving_usd, recorded);
        assert_eq!(
            threshold.compactions == 0,
            threshold.removed_tokens == Tokens::ZERO
        );
        assert_eq!(
            json!(threshold.over),
            json!(context)["thresholds"][shown]["over"]
        );
    }
    Ok(())
}
