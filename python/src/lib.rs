//! The compiled part of the Python package, `cachereplay._native`.
//!
//! It only carries arguments to the library's public items, and results back. The names, defaults
//! and documentation that users see are in `python/cachereplay`.

#![forbid(unsafe_code)]

mod answer;
mod cluster;
mod failure;
mod ledger;
mod logs;
mod options;
mod planner;
mod recorder;

use std::process;
use std::sync::LazyLock;

use pyo3::prelude::*;

use failure::{Result, failure};

/// The command's allocator, for the command's speed. It serves only this library. Other systems keep
/// their own, because pyarrow brings a second copy and the two were tried together only on Linux.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        answer::Answer, cluster::Cut, cluster::Reader, cluster::posts, cluster::session_hash,
        cluster::user_folder, failure::Error, ledger::Ledger, logs::Logs, planner::Planner,
        recorder::Exchange, recorder::RequestLog,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SHARD_CALLS: u64 = cachereplay::Traffic::SHARD_CALLS;

    /// Runs the command line, and gives its exit code.
    #[pyfunction]
    fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        let code = py.detach(|| cachereplay::run_command_line_with(arguments));
        // An `ExitCode` does not tell its number, but can be compared.
        let mut numbers = 0..=u8::MAX;
        numbers.find(|&it| code == it.into()).unwrap_or(1)
    }
}

/// Runs work that uses all cores, while other Python threads go on.
fn in_parallel<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static POOL_OWNER: LazyLock<u32> = LazyLock::new(process::id);
    py.detach(|| {
        if *POOL_OWNER == process::id() {
            return work();
        }
        // A forked child has the global pool but none of its threads, and would wait for ever.
        let pool = rayon::ThreadPoolBuilder::new().build();
        pool.map_err(failure)?.install(work)
    })
}
