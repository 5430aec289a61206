//! Any text as a strategy file: it is refused, or it replays every request.
#![no_main]

use std::sync::LazyLock;

use cachereplay::{Catalog, Replay, StrategyFile, Trace};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);
static TRACE: LazyLock<Trace> = LazyLock::new(|| {
    let lines = include_str!("../../datasets/layered-agent.jsonl").split_inclusive('\n');
    Trace::from_bytes("sample", lines.take(24).collect::<String>(), &CATALOG).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(strategy) = text.parse::<StrategyFile>() {
        let ledger = Replay::new(&TRACE, &CATALOG)
            .strategy(&strategy)
            .run()
            .unwrap();
        assert_eq!(ledger.totals().requests, TRACE.len());
    }
});
