//! Any bytes as a log: reading and replaying them neither panics nor loses a token.
#![no_main]

use std::sync::LazyLock;

use cachereplay::{Catalog, Replay, StrategyFile, Trace, Ttl};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);
static HARNESS: LazyLock<StrategyFile> = LazyLock::new(|| {
    include_str!("../../src/strategy/presets/hermes.toml")
        .parse()
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(trace) = Trace::from_bytes("log", bytes, &CATALOG) else {
        return;
    };
    let replay = Replay::new(&trace, &CATALOG);
    let prompt = |replay: Replay<'_>| replay.run().unwrap().totals().tokens.prompt();
    assert_eq!(prompt(replay), prompt(replay.ttl(Ttl::Long)));
    assert_eq!(prompt(replay), prompt(replay.provider("ideal")));
    prompt(replay.strategy(&*HARNESS).provider("openai"));
});
