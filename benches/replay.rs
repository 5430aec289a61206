//! Requests replayed a second on one core, once the logs are loaded.
//!
//! `cargo bench --bench replay -- LOGS...` reads the synthetic sample where no logs are given.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cachereplay::{Catalog, Replay, Trace, Ttl};

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BUDGET: Duration = Duration::from_secs(2);

fn main() -> anyhow::Result<()> {
    let mut paths: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    if paths.is_empty() {
        paths.push("datasets/coding-agent.jsonl".to_owned());
    }
    let catalog = Catalog::default();
    let trace = Trace::read(&paths, &catalog)?;
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let recorded = Replay::new(&trace, &catalog);
    for (name, replay) in [
        ("as recorded", recorded),
        ("at 5m", recorded.ttl(Ttl::Short)),
    ] {
        let began = Instant::now();
        let mut times = Vec::new();
        while began.elapsed() < BUDGET {
            let start = Instant::now();
            black_box(one_core.install(|| replay.run())?);
            times.push(start.elapsed());
        }
        times.sort();
        let rate = trace.len() as f64 / times[times.len() / 2].as_secs_f64();
        println!(
            "replay of {} requests {name}: {:.2} million a second",
            trace.len(),
            rate / 1e6
        );
    }
    Ok(())
}
