//! Writing request logs.
//!
//! | Part | Job |
//! |---|---|
//! | [`exchange`] | One finished HTTP call, as a recorder saw it |
//! | [`mod@line`], [`request`], [`reply`], [`hashed`] | What of it a log keeps |
//! | [`log`] | The file |
//! | `proxy` | The HTTP server and client, which only the feature `record` builds |

mod exchange;
mod hashed;
mod line;
mod log;
#[cfg(feature = "record")]
pub(crate) mod proxy;
mod reply;
mod request;

pub use exchange::Exchange;
#[cfg(feature = "record")]
pub(crate) use exchange::SESSION_HEADER;
pub use log::RequestLog;

/// Whether a word is in a list of words with spaces between them.
fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
