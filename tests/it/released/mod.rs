//! The promises to users of version 0.1.0: its files open whole, and all that a program could use
//! keeps working.

mod command_line;
mod files;
mod rust_items;

const DATA: &str = "tests/data/v0.1.0";
