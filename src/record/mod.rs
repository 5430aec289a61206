//! Writing request logs.
//!
//! | Part | Job |
//! |---|---|
//! | [`exchange`] | One finished HTTP call, as a recorder saw it |
//! | [`mod@line`], [`reply`], [`hashed`] | What of it a log keeps |
//! | [`log`] | The file |
//! | `proxy` | The HTTP server and client, which only the feature `record` builds |

mod exchange;
mod hashed;
mod line;
mod log;
#[cfg(feature = "record")]
pub(crate) mod proxy;
mod reply;

pub use exchange::Exchange;
pub use log::RequestLog;
