use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Ttl;

/// A number of tokens. Arithmetic saturates, at zero too.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Tokens(pub u64);

/// Parses a count as people write it: `64000`, `500k`, `1.5M` or `2B`.
impl FromStr for Tokens {
    type Err = String;
    fn from_str(text: &str) -> Result<Tokens, String> {
        let lower = text.trim().to_lowercase();
        let units = [('k', 1e3), ('m', 1e6), ('b', 1e9)];
        let scaled = units
            .iter()
            .find_map(|&(unit, size)| Some((lower.strip_suffix(unit)?, size)));
        let (number, unit) = scaled.unwrap_or((&lower, 1.0));
        match number.parse::<f64>().map(|number| number * unit) {
            Ok(count) if (0.0..1e18).contains(&count) => Ok(Tokens(count.round() as u64)),
            _ => Err(format!(
                "`{text}` is not a number of tokens, such as 64000, 500k or 1.5M"
            )),
        }
    }
}

impl Tokens {
    /// No tokens.
    pub const ZERO: Tokens = Tokens(0);
    /// Up to this many tokens after a request's last marker are the API's framing, which nothing
    /// could cache.
    pub(crate) const FRAMING: Tokens = Tokens(32);

    /// A limit in whole thousands, as `200,000`.
    pub(crate) fn in_thousands(self) -> String {
        format!("{},000", (self.0 / 1_000).max(1))
    }

    pub(crate) fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn times(self, factor: f64) -> Tokens {
        Tokens((self.0 as f64 * factor).round() as u64)
    }

    pub(crate) fn distance(self, other: Tokens) -> Tokens {
        Tokens(self.0.abs_diff(other.0))
    }

    pub(crate) fn share_of(self, whole: Tokens) -> Option<f64> {
        (!whole.is_zero()).then(|| self.0 as f64 / whole.0 as f64)
    }
}

impl Add for Tokens {
    type Output = Tokens;
    fn add(self, other: Tokens) -> Tokens {
        Tokens(self.0.saturating_add(other.0))
    }
}

impl Sub for Tokens {
    type Output = Tokens;
    fn sub(self, other: Tokens) -> Tokens {
        Tokens(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Tokens) {
        *self = *self + other;
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Tokens>>(terms: I) -> Tokens {
        terms.fold(Tokens::ZERO, Add::add)
    }
}

/// Rounded for reading: `950`, `12.3k`, `658.2M`.
impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0 as f64;
        f.pad(&match self.0 {
            0..1_000 => self.0.to_string(),
            1_000..999_950 => format!("{:.1}k", count / 1e3),
            999_950..999_950_000 => format!("{:.1}M", count / 1e6),
            _ => format!("{:.2}B", count / 1e9),
        })
    }
}

/// What a request is billed for: five disjoint counts, whatever the provider's habit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens at the plain input price.
    pub uncached: Tokens,
    /// Prompt tokens read from the cache.
    pub read: Tokens,
    /// Prompt tokens written at the provider's short TTL.
    pub write_short: Tokens,
    /// Prompt tokens written at the provider's long TTL.
    pub write_long: Tokens,
    /// Generated tokens, reasoning included.
    pub output: Tokens,
}

impl Usage {
    /// The whole prompt.
    pub fn prompt(&self) -> Tokens {
        self.uncached + self.cached()
    }

    /// The share of the prompt that was read from the cache.
    pub fn hit_rate(&self) -> Option<f64> {
        self.read.share_of(self.prompt())
    }

    pub(crate) fn written(&self) -> Tokens {
        self.write_short + self.write_long
    }

    /// The length of the prefix that is in the cache once the request is done.
    pub(crate) fn cached(&self) -> Tokens {
        self.read + self.written()
    }

    /// The TTL of its last marker, if it wrote anything. Long writes come before short ones.
    pub(crate) fn last_ttl(&self) -> Option<Ttl> {
        let ttl = if self.write_short.is_zero() {
            Ttl::Long
        } else {
            Ttl::Short
        };
        (!self.written().is_zero()).then_some(ttl)
    }

    pub(crate) fn times(self, factor: f64) -> Usage {
        self.zip(self, |tokens, _| tokens.times(factor))
    }

    fn zip(self, other: Usage, f: impl Fn(Tokens, Tokens) -> Tokens) -> Usage {
        Usage {
            uncached: f(self.uncached, other.uncached),
            read: f(self.read, other.read),
            write_short: f(self.write_short, other.write_short),
            write_long: f(self.write_long, other.write_long),
            output: f(self.output, other.output),
        }
    }
}

impl Add for Usage {
    type Output = Usage;
    fn add(self, other: Usage) -> Usage {
        self.zip(other, Add::add)
    }
}

impl Sub for Usage {
    type Output = Usage;
    fn sub(self, other: Usage) -> Usage {
        self.zip(other, Sub::sub)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        *self = *self + other;
    }
}
