//! Writing request logs.
//!
//! | Part | Job |
//! |---|---|
//! | [`exchange`] | One finished HTTP call, as a recorder saw it |
//! | [`mod@line`], [`reply`], [`hashed`] | What of it a log keeps |
//! | [`log`] | The file |

mod exchange;
mod hashed;
mod line;
mod log;
mod reply;

pub use exchange::Exchange;
pub use log::RequestLog;
