use std::str::FromStr;

use serde::{Deserialize, Serialize, de};

use super::Duration;

/// Which of a provider's two cache lifetimes a marker asks for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum Ttl {
    /// 5 minutes at Anthropic, 30 at OpenAI.
    #[default]
    #[serde(rename = "5m", alias = "30m", alias = "short")]
    Short,
    /// 1 hour at Anthropic, 12 at OpenAI.
    #[serde(rename = "1h", alias = "12h", alias = "long")]
    Long,
}

impl FromStr for Ttl {
    type Err = String;
    fn from_str(text: &str) -> Result<Ttl, String> {
        Ttl::deserialize(de::value::StrDeserializer::<de::value::Error>::new(text))
            .map_err(|_| "a TTL is 5m, 30m or short, or 1h, 12h or long".to_owned())
    }
}

/// A TTL as a user wrote it, such as `1h`. A provider whose TTL has another length gets a warning.
/// Parse one, or convert a [`Ttl`] to ask for whatever length the provider gives that.
#[derive(Clone, Copy, Debug)]
pub struct AskedTtl {
    pub(crate) ttl: Ttl,
    pub(crate) length: Option<Duration>,
}

impl From<Ttl> for AskedTtl {
    fn from(ttl: Ttl) -> AskedTtl {
        AskedTtl { ttl, length: None }
    }
}

impl FromStr for AskedTtl {
    type Err = String;
    fn from_str(text: &str) -> Result<AskedTtl, String> {
        Ok(AskedTtl {
            ttl: text.parse()?,
            length: text.parse().ok(),
        })
    }
}
