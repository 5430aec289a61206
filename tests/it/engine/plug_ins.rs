//! Strategies and providers that a program writes in Rust.

use std::sync::Mutex;

use cachereplay::{
    Cache, Call, Catalog, Duration, Marker, Outcome, Outline, Provider, Replay, Rules, Strategy,
    ThreadStrategy, Tokens, Trace, Ttl,
};

use super::*;

fn trace(lines: impl IntoIterator<Item = Value>, catalog: &Catalog) -> Trace {
    let log: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
    Trace::from_bytes("log", log, catalog).unwrap()
}

/// It asks for the long TTL from a thread's first long gap on.
struct Adaptive(Ttl);

impl Strategy for Adaptive {
    fn name(&self) -> &str {
        "adaptive"
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadStrategy + '_>> {
        Some(Box::new(Adaptive(self.0)))
    }
}

impl ThreadStrategy for Adaptive {
    fn mark(&mut self, prompt: &Outline<'_>) -> Vec<Marker> {
        if prompt.gap() > Some(Duration::from_mins(5)) {
            self.0 = Ttl::Long;
        }
        prompt
            .end()
            .map(|at| Marker::new(at, self.0))
            .into_iter()
            .collect()
    }
}

#[test]
fn a_strategy_keeps_its_state_for_each_thread() {
    let catalog = Catalog::default();
    let lines = [
        reply("a", 0, 0, 10_000),
        reply("a", 600, 0, 11_000),
        reply("b", 610, 0, 50_000),
        reply("a", 630, 11_000, 1_000),
    ];
    let trace = trace(lines, &catalog);
    let ledger = Replay::new(&trace, &catalog)
        .strategy(&Adaptive(Ttl::Short))
        .run()
        .unwrap();
    let long: Vec<u64> = ledger.usage().map(|usage| usage.write_long.0).collect();
    assert_eq!(long, [0, 11_000, 0, 1_000]);
}

/// The lengths of the positions of the last prompt that a [`Walker`] saw.
static POSITIONS: Mutex<Vec<Tokens>> = Mutex::new(Vec::new());

struct Walker;

impl Provider for Walker {
    fn name(&self) -> &str {
        "walker"
    }

    fn rules(&self, _: &str) -> Rules {
        Rules::automatic()
    }

    fn open(&self, _: &Rules) -> Box<dyn Cache> {
        Box::new(Walker)
    }
}

impl Cache for Walker {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        *POSITIONS.lock().unwrap() = call
            .positions(call.prompt())
            .map(|at| call.tokens(at))
            .collect();
        Outcome::default()
    }
}

#[test]
fn a_provider_can_walk_a_prompts_positions() {
    let mut catalog = Catalog::default();
    catalog.add_provider(Walker);
    let blocks = [text('a', 20), text('b', 3)].map(|text| json!({"type": "text", "text": text}));
    let request = json!({"model": SONNET, "system": text('r', 100), "messages": [{"role": "user", "content": blocks}]});
    let trace = trace([call("s", 0, request, Value::Null)], &catalog);
    Replay::new(&trace, &catalog)
        .provider("walker")
        .run()
        .unwrap();
    assert_eq!(*POSITIONS.lock().unwrap(), [123, 120, 100].map(Tokens));
}
