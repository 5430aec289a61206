//! The recording proxy, put together from its threads.
//!
//! ```text
//! client ⇄ proxy ⇄ upstream
//!          │   └─ ended calls ─▶ writer ─ lines ─▶ watcher
//!          ⇅                     (log, bill)       (misses)
//!       planners
//! ```

mod planners;
mod watcher;
mod writer;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::record::RequestLog;
use crate::record::proxy::{Hooks, Proxy};
use crate::strategy::Candidate;
use crate::text::{one_line, plural};
use crate::units::{Money, Usage};

/// A proxy on loopback that passes calls on to the providers, and writes them to a request log.
/// It is the only part of the library that uses the network.
#[must_use]
pub struct Recorder {
    log: RequestLog,
    catalog: Arc<Catalog>,
    port: u16,
    upstream: Option<String>,
    strategy: Option<Candidate>,
    layers: Option<PathBuf>,
}

/// What a [`Recorder`] has to say while it runs, as one line that is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Notice {
    /// A call missed the cache, and this is why.
    Miss(String),
    /// A call was not passed on, logged or changed as it should have been.
    Warning(String),
}

/// A recorder that has been started. Dropping it stops it too, but does not wait for the log.
#[must_use]
pub struct Recording {
    proxy: Proxy,
    writer: JoinHandle<Recorded>,
}

/// What one recording added to its log. It displays as the command's summary.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recorded {
    /// The calls that were logged.
    pub calls: usize,
    /// How many of them have no bill: they failed, were cut off, or reported no usage.
    pub unbilled: usize,
    /// How many have a bill but no price, and so are missing from `usd`.
    pub unpriced: usize,
    /// How many were sent as they came, although there is a strategy.
    pub unchanged: usize,
    /// How many got only a part of the strategy.
    pub partly_changed: usize,
    /// The calls that could not be logged.
    pub lost: usize,
    /// What was billed.
    pub tokens: Usage,
    /// That at list prices.
    pub usd: Money,
    /// The part of `tokens` whose bills do not say what was cached.
    uncounted: Usage,
}

/// Where notices go.
#[derive(Clone)]
struct Notices(Arc<dyn Fn(Notice) + Send + Sync>);

impl Notices {
    fn warn(&self, message: impl fmt::Display) {
        self.0(Notice::Warning(one_line(&message.to_string())));
    }
}

impl Recorder {
    /// A recorder on any free port. It sends each call to the URL in its vendor's variable, such as
    /// `ANTHROPIC_BASE_URL`, or else to the vendor.
    pub fn new(log: RequestLog, catalog: Catalog) -> Recorder {
        Recorder {
            log,
            catalog: Arc::new(catalog),
            port: 0,
            upstream: None,
            strategy: None,
            layers: None,
        }
    }

    /// Listens on this port.
    pub fn port(self, port: u16) -> Recorder {
        Recorder { port, ..self }
    }

    /// Sends every call to this server.
    pub fn upstream(mut self, url: &str) -> Recorder {
        self.upstream = Some(url.to_owned());
        self
    }

    /// Sends and logs each body as a [`Planner`](crate::Planner) with this strategy makes it.
    pub fn strategy(mut self, strategy: Candidate) -> Recorder {
        self.strategy = Some(strategy);
        self
    }

    /// Finds the parts of the system prompt by the rules of a layer file.
    pub fn layers(mut self, path: impl AsRef<Path>) -> Recorder {
        self.layers = Some(path.as_ref().to_owned());
        self
    }

    /// Starts to serve, on threads of its own. Any of them may call `notify`.
    pub fn start(self, notify: impl Fn(Notice) + Send + Sync + 'static) -> Result<Recording> {
        let notices = Notices(Arc::new(notify));
        let (catalog, layers) = (self.catalog, self.layers);
        let plan =
            |strategy| planners::start(catalog.clone(), strategy, layers.clone(), notices.clone());
        let rewrite = self.strategy.map(plan).transpose()?;
        let watcher = watcher::start(catalog.clone(), layers.as_deref(), notices.clone())?;
        let (queue, writer) = writer::start(
            self.log,
            catalog.clone(),
            watcher,
            notices,
            rewrite.is_some(),
        );
        let [for_warnings, for_waiting] = [queue.clone(), queue.clone()];
        let hooks = Hooks {
            rewrite,
            must_wait: Box::new(move || for_waiting.is_catching_up()),
            ended: Box::new(move |call| queue.add(call)),
            warn: Box::new(move |message| for_warnings.warn(message)),
        };
        let proxy = Proxy::start(self.port, self.upstream.as_deref(), hooks)?;
        Ok(Recording { proxy, writer })
    }
}

impl Recording {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.proxy.address
    }

    /// The environment variables that send the vendors' SDKs here, and their values.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        self.proxy.variables.clone()
    }

    /// Sentences for the user on the calls that do not go to their vendors, or do not come here.
    pub fn remarks(&self) -> &[String] {
        &self.proxy.remarks
    }

    /// Gives the calls that are under way a second to end, and returns once all are in the log.
    pub fn stop(self) -> Recorded {
        self.proxy.stop();
        self.writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorded {}", plural(self.calls, "call"))?;
        if self.calls > self.unbilled + self.unpriced {
            write!(f, ", billed {} at list prices", self.usd)?;
        }
        if let Some(rate) = (self.tokens - self.uncounted).hit_rate() {
            write!(
                f,
                ", with {:.0}% of the prompt tokens read from the cache",
                rate * 100.0
            )?;
        }
        f.write_str(".")?;
        for (count, what) in [
            (
                self.unbilled,
                "had no bill: an error, a reply that was cut off, or one without usage",
            ),
            (self.unpriced, "had a model without a price"),
            (self.unchanged, "went without the strategy"),
            (self.partly_changed, "got only a part of the strategy"),
            (self.lost, "could not be logged"),
        ] {
            if count > 0 {
                write!(f, "\n{} {what}.", plural(count, "call"))?;
            }
        }
        Ok(())
    }
}
