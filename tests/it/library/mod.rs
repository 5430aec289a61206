//! The library gives what the command line prints, and takes calls that a program has at hand.

mod answers;
mod calls;
mod figures;
mod pools;
mod strategies;
