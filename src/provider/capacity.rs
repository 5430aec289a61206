//! The size of a bounded cache, as people write it.

use crate::units::Tokens;

/// Parses the size of a cache: `64000`, `500k`, `1.5M` or `2B` tokens.
pub(crate) fn parse_capacity(text: &str) -> Result<Tokens, String> {
    let count = text.parse().ok().filter(|count: &Tokens| !count.is_zero());
    count.ok_or(format!(
        "`{text}` is not a capacity in tokens, such as 64000, 500k or 1.5M"
    ))
}

/// `self-hosted:2M` is the provider `self-hosted` with the capacity `2M`.
pub(crate) fn split_capacity(given: &str) -> (&str, Option<&str>) {
    // In a path, a colon follows the letter of a drive.
    let split = given
        .rsplit_once(':')
        .filter(|(_, capacity)| !capacity.contains(['/', '\\']) && !capacity.ends_with(".toml"));
    split.map_or((given, None), |(name, capacity)| (name, Some(capacity)))
}
