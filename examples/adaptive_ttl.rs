//! A strategy with state, whose TTL adapts to the gaps that a thread has shown so far:
//! `cargo run --example adaptive_ttl [LOGS]`.

use cachereplay::{Catalog, Error, Marker, Outline, Replay, Strategy, ThreadStrategy, Trace, Ttl};

/// Every thread starts on the short TTL, and changes to the long one once a gap has outlasted that.
struct Adaptive;

impl Strategy for Adaptive {
    fn name(&self) -> &str {
        "adaptive"
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadStrategy + '_>> {
        Some(Box::new(ThreadTtl(Ttl::Short)))
    }
}

struct ThreadTtl(Ttl);

impl ThreadStrategy for ThreadTtl {
    fn mark(&mut self, prompt: &Outline<'_>) -> Vec<Marker> {
        // The entry has just expired, so this is the one moment at which changing costs no rewrite.
        if prompt
            .gap()
            .zip(prompt.rules().short)
            .is_some_and(|(gap, short)| gap > short)
        {
            self.0 = Ttl::Long;
        }
        prompt
            .recorded()
            .iter()
            .map(|marker| Marker::new(marker.at, self.0))
            .collect()
    }
}

fn main() -> Result<(), Error> {
    let logs = std::env::args()
        .nth(1)
        .unwrap_or("datasets/coding-agent.jsonl".to_owned());
    let catalog = Catalog::default();
    let trace = Trace::read(&[logs], &catalog)?;
    let recorded = Replay::new(&trace, &catalog);
    for (name, replay) in [
        ("always short", recorded.ttl(Ttl::Short)),
        ("always long", recorded.ttl(Ttl::Long)),
        ("adaptive", recorded.strategy(&Adaptive)),
    ] {
        println!("{name:14} {}", replay.run()?.totals().usd);
    }
    Ok(())
}
