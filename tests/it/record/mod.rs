//! The recording proxy, against servers that the tests start on loopback.

mod log;
#[cfg(unix)]
mod proxy;
mod without_text;
