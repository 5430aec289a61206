//! Tokens, money and time. All are integers, so a total never depends on the order of its terms.

mod money;
mod time;
mod tokens;
mod ttl;

pub use money::Money;
pub(crate) use money::Rate;
pub use time::{Duration, Time};
pub use tokens::{Tokens, Usage};
pub use ttl::{AskedTtl, Ttl};
