//! The library works inside a program's own thread pool, however small.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use cachereplay::{Analysis, Catalog, Loader};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support::sample;

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

/// A report runs every other analysis.
fn report(name: &str) -> Value {
    let trace = Loader::new(&CATALOG).read(&[sample(name)]).unwrap();
    json!(Analysis::new(&trace, &CATALOG).report().unwrap())
}

#[test]
fn reports_that_fill_a_pool_finish_with_the_same_figures() {
    const SAMPLES: [&str; 3] = ["coding-agent", "support-bot", "webhook-worker"];
    let expected = SAMPLES.map(report);
    for threads in [1, 2] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool = pool.build().unwrap();
        let (sender, receiver) = mpsc::channel();
        pool.spawn(move || {
            let reports: Vec<Value> = SAMPLES.into_par_iter().map(report).collect();
            sender.send(reports).unwrap();
        });
        // A deadlock fails the test, and does not hang it.
        let reports = receiver.recv_timeout(Duration::from_secs(300)).unwrap();
        assert!(reports == expected, "with {threads} threads");
    }
}
