//! Properties that hold for every trace and strategy.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::Replay;
use crate::catalog::Catalog;
use crate::provider::{Cache, Call, Outcome, Provider, Rules};
use crate::strategy::{KeepAlive, Outline, PRESETS, Strategy as Marks, StrategyFile};
use crate::trace::{Marker, Trace};
use crate::units::{Duration, Money, Tokens, Ttl};

/// For each request: its session, the seconds since the last one, its version of a layer, and how
/// many of the session's messages it keeps before it adds one.
type Steps = Vec<(u8, u32, u8, usize)>;

fn steps(most: usize) -> impl Strategy<Value = Steps> {
    let gap = prop_oneof![0..3u32, 5..290u32, 310..900u32, 900..5_000u32];
    prop::collection::vec((0..2u8, gap, 0..2u8, 0..30usize), 1..=most)
}

fn trace(steps: &Steps, catalog: &Catalog) -> Trace {
    let mut time = 1_780_000_000;
    let mut histories = [Vec::new(), Vec::new()];
    let mut log = String::new();
    for (number, &(session, gap, version, kept)) in steps.iter().enumerate() {
        time += gap;
        let history: &mut Vec<Value> = &mut histories[usize::from(session)];
        history.truncate(kept);
        history.push(json!({"role": if history.len().is_multiple_of(2) { "user" } else { "assistant" }, "content": format!("{number:4}").repeat(300)}));
        let layers = json!([{"name": "identity", "sha": "a", "tokens": 2_000}, {"name": "memory", "sha": version.to_string(), "tokens": 500}]);
        let request = json!({"model": "claude-sonnet-4-6", "messages": history});
        log += &format!(
            "{}\n",
            json!({"timestamp": time, "session": session, "layers": layers, "request": request})
        );
    }
    Trace::from_bytes("log", log, catalog).unwrap()
}

/// A choice for each request, found by the size of its prompt: markers, as a TTL for the system
/// prompt and one for the end, and a number of pings.
struct Scripted(Vec<(Tokens, [Option<Ttl>; 2], u32)>);

impl Scripted {
    fn choice(&self, prompt: &Outline<'_>) -> ([Option<Ttl>; 2], u32) {
        self.0
            .iter()
            .find(|choice| choice.0 == prompt.tokens())
            .map_or_else(Default::default, |choice| (choice.1, choice.2))
    }
}

impl Marks for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        let places = [prompt.stable_end(), prompt.end()]
            .into_iter()
            .zip(self.choice(prompt).0);
        places
            .filter_map(|(at, ttl)| Some(Marker::new(at?, ttl?)))
            .collect()
    }

    fn warm(&self, prompt: &Outline<'_>, _: bool) -> Option<KeepAlive> {
        let every = Duration::from_mins(5);
        Some(KeepAlive::new(
            every,
            every.times(self.choice(prompt).1.into()),
        ))
    }
}

/// Anthropic's limits with fewer slots, and a cache that only checks what it is sent.
struct Inspector(Rules);

impl Provider for Inspector {
    fn name(&self) -> &str {
        "inspector"
    }

    fn rules(&self, _: &str) -> Rules {
        self.0.clone()
    }

    fn open(&self, rules: &Rules) -> Box<dyn Cache> {
        Box::new(Inspector(rules.clone()))
    }
}

impl Cache for Inspector {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        assert_eq!(self.0.refusal(call.markers, call.chains), None);
        assert!(
            call.markers
                .iter()
                .all(|marker| call.chains.contains(call.prompt, marker.at))
        );
        Outcome::default()
    }
}

fn presets() -> impl Iterator<Item = StrategyFile> {
    PRESETS
        .iter()
        .filter_map(|(name, _)| StrategyFile::preset(name).ok())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_strategy_beats_hindsight_on_the_same_prompts(steps in steps(14)) {
        let catalog = Catalog::default();
        let recorded = trace(&steps, &catalog);
        for preset in presets() {
            let replay = Replay::new(&recorded, &catalog).strategy(&preset);
            let assembled = replay.assembled(&mut Vec::new()).unwrap();
            let trace = &assembled.map_or(recorded.clone(), |it| it.edited.into_trace());
            let floor = Replay::new(trace, &catalog).hindsight().unwrap().totals();
            for ttl in [Ttl::Short, Ttl::Long] {
                let ledger = replay.ttl(ttl).run().unwrap();
                prop_assert!(floor.usd <= ledger.totals().usd, "{}", preset.name);
                prop_assert!(ledger.usage().zip(&trace.requests).all(|(usage, request)| usage.prompt() == request.size));
            }
        }
    }

    #[test]
    fn hindsight_is_no_higher_than_brute_force(steps in steps(3)) {
        let catalog = Catalog::default();
        let trace = trace(&steps, &catalog);
        let short = Some(Ttl::Short);
        let long = Some(Ttl::Long);
        let markers = [[None, None], [None, short], [None, long], [short, None], [long, None], [short, short], [long, short], [long, long]];
        let choices: Vec<_> = markers.into_iter().map(|ttls| (ttls, 0)).chain([1, 2].map(|pings| ([short, short], pings))).collect();
        let cost = |mut number: usize| {
            let script = trace.requests.iter().map(|request| {
                let (ttls, pings) = choices[number % choices.len()];
                number /= choices.len();
                (request.size, ttls, pings)
            });
            Replay::new(&trace, &catalog).strategy(&Scripted(script.collect())).run().unwrap().totals().usd
        };
        let least: Option<Money> = (0..choices.len().pow(trace.len() as u32)).map(cost).min();
        prop_assert!(Some(Replay::new(&trace, &catalog).hindsight().unwrap().totals().usd) <= least);
    }

    #[test]
    fn no_plan_exceeds_the_slots_or_is_refused(steps in steps(10), slots in 0..5usize) {
        let mut catalog = Catalog::default();
        let rules = catalog.provider("anthropic").unwrap().rules("claude-sonnet-4-6");
        catalog.add_provider(Inspector(Rules { slots, ..rules }));
        let trace = trace(&steps, &catalog);
        let greedy = "version = 1\nmark = [{at = 'message', take = 9, ttl = '1h'}, {at = 'stable'}, {at = 'system'}]";
        for strategy in presets().chain([greedy.parse().unwrap()]) {
            let ledger = Replay::new(&trace, &catalog).strategy(&strategy).provider("inspector").run().unwrap();
            prop_assert_eq!(ledger.totals().requests, steps.len());
        }
    }
}
