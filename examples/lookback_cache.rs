//! A provider in Rust, whose markers look back a few blocks for an entry:
//! `cargo run --example lookback_cache [LOGS]`.

use std::collections::HashMap;

use cachereplay::{
    Cache, Call, Catalog, Duration, Error, Outcome, Prefix, Provider, Replay, Rules, Time, Trace,
};

const LIFETIME: Duration = Duration::from_mins(5);

struct Lookback {
    blocks: usize,
}

impl Provider for Lookback {
    fn name(&self) -> &str {
        "lookback"
    }

    fn rules(&self, _model: &str) -> Rules {
        let mut rules = Rules::default();
        rules.slots = 4;
        rules.short = Some(LIFETIME);
        rules
    }

    fn open(&self, _rules: &Rules) -> Box<dyn Cache> {
        Box::new(Entries {
            blocks: self.blocks,
            expiries: HashMap::new(),
        })
    }
}

struct Entries {
    blocks: usize,
    expiries: HashMap<Prefix, Time>,
}

impl Cache for Entries {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        let is_alive = |at: &Prefix| {
            self.expiries
                .get(at)
                .is_some_and(|&end| call.start() <= end)
        };
        let markers = call.markers().iter().map(|marker| marker.at);
        let seen = markers
            .clone()
            .flat_map(|at| call.positions(at).take(self.blocks));

        let mut outcome = Outcome::default();
        outcome.hit = seen.filter(is_alive).max_by_key(|&at| call.tokens(at));
        outcome.read = outcome.hit.map(|at| call.tokens(at)).unwrap_or_default();
        outcome.written_until = markers
            .clone()
            .map(|at| call.tokens(at))
            .max()
            .unwrap_or_default();
        for at in markers.chain(outcome.hit) {
            self.expiries.insert(at, call.start() + LIFETIME);
        }
        outcome
    }
}

fn main() -> Result<(), Error> {
    let logs = std::env::args()
        .nth(1)
        .unwrap_or("datasets/layered-agent.jsonl".to_owned());
    let mut catalog = Catalog::default();
    let trace = Trace::read(&[logs], &catalog)?;
    for blocks in [1, 2, 20] {
        catalog.add_provider(Lookback { blocks });
        let totals = Replay::new(&trace, &catalog)
            .provider("lookback")
            .run()?
            .totals();
        println!("looking at {blocks:2} blocks: {}", totals.usd);
    }
    Ok(())
}
