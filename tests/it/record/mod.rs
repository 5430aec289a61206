//! The recording proxy, against servers that the tests start on loopback.

mod log;
mod without_text;
