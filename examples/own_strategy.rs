//! A strategy in Rust, beside a preset: `cargo run --example own_strategy [LOGS]`.

use cachereplay::{
    Analysis, Candidate, Catalog, Error, Grid, Marker, Outline, Strategy, Tokens, Trace, Ttl,
};

/// Pays for the long TTL only once a prompt is dear to lose.
struct LongWhenLarge;

impl Strategy for LongWhenLarge {
    fn name(&self) -> &str {
        "long-when-large"
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        let ttl = if prompt.tokens() > Tokens(15_000) {
            Ttl::Long
        } else {
            Ttl::Short
        };
        [prompt.end(), prompt.system_end()]
            .into_iter()
            .flatten()
            .map(|at| Marker::new(at, ttl))
            .collect()
    }
}

fn main() -> Result<(), Error> {
    let logs = std::env::args()
        .nth(1)
        .unwrap_or("datasets/coding-agent.jsonl".to_owned());
    let catalog = Catalog::default();
    let trace = Trace::read(&[logs], &catalog)?;
    let grid = Grid::default().strategies(["recorded".parse()?, Candidate::custom(LongWhenLarge)]);
    print!("{}", Analysis::new(&trace, &catalog).compare(&grid, None)?);
    Ok(())
}
