//! How a provider's API writes a marker in a request body.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Rules;
use crate::units::Ttl;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    #[default]
    #[serde(rename = "cache_control")]
    CacheControl,
    /// OpenAI's, which only the parts of a message can carry.
    #[serde(rename = "prompt_cache_breakpoint")]
    Breakpoint,
}

impl Spelling {
    pub fn key(self) -> &'static str {
        match self {
            Spelling::CacheControl => "cache_control",
            Spelling::Breakpoint => "prompt_cache_breakpoint",
        }
    }

    pub fn marker(self, ttl: Ttl, rules: &Rules) -> Value {
        let mut marker = match self {
            Spelling::CacheControl => json!({"type": "ephemeral"}),
            Spelling::Breakpoint => json!({"mode": "explicit"}),
        };
        if ttl == Ttl::Long {
            marker["ttl"] = rules.lifetime(ttl).to_string().into();
        }
        marker
    }
}
