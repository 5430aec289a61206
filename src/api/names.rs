//! The choices that have names: listing them, and parsing them.

use std::str::FromStr;

use crate::analysis::By;
use crate::analysis::explain::Cause;
use crate::config::is_file_name;
use crate::error::{Error, Result};
use crate::generate::Sample;
use crate::strategy::Candidate;

/// Deriving these would put another crate's traits and errors into the public API.
macro_rules! named_variants {
    ($type:ident: $($variant:ident)+) => {
        impl $type {
            /// All of them.
            pub const ALL: &'static [$type] = &[$($type::$variant),+];
        }

        // This fails to compile when a variant is missing from the list.
        const _: fn($type) = |($($type::$variant)|+)| {};

        impl FromStr for $type {
            type Err = Error;
            fn from_str(name: &str) -> Result<$type> {
                named(name, $type::ALL)
            }
        }
    };
}

named_variants!(By: Day Month Model Project Session Agent Version User Prompt);
named_variants!(Sample: CodingAgent SupportBot SupportBotFixed LayeredAgent WebhookWorker);
named_variants!(
    Cause: Cold Expired Timestamp ToolsChanged Reordered Whitespace Formatting PerUser LayerChanged
    HistoryRewritten Compaction ModelChanged SettingsChanged Lookback BelowMinimum Unmarked
    Concurrent InstructionsLast Unexplained HostChanged
);

impl FromStr for Candidate {
    type Err = Error;
    fn from_str(given: &str) -> Result<Candidate> {
        if is_file_name(given) {
            return Candidate::read(given.as_ref());
        }
        Candidate::listed(given)
    }
}

fn named<T: Copy + ToString>(name: &str, all: &[T]) -> Result<T> {
    all.iter()
        .copied()
        .find(|choice| choice.to_string() == name)
        .ok_or_else(|| {
            let names: Vec<String> = all.iter().map(T::to_string).collect();
            Error::Invalid(format!("`{name}` is none of {}", names.join(", ")))
        })
}
