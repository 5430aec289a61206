//! What `optimize` may do to a prompt, and how close it comes to strategies written by hand.

mod effects;
mod grid;
mod numbers;
