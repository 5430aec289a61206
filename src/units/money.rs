use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Tokens;

const PICO: f64 = 1e12;

/// An amount of US dollars, held in whole picodollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(i128);

impl Money {
    /// No money.
    pub const ZERO: Money = Money(0);

    /// The amount in dollars.
    pub fn usd(self) -> f64 {
        self.0 as f64 / PICO
    }

    /// An amount in dollars.
    pub fn from_usd(usd: f64) -> Money {
        Money((usd * PICO).round() as i128)
    }

    pub(crate) fn times(self, factor: f64) -> Money {
        Money((self.0 as f64 * factor).round() as i128)
    }

    /// This amount for each of so many tokens.
    pub(crate) fn for_each(self, tokens: Tokens) -> Money {
        Money(self.0.saturating_mul(i128::from(tokens.0)))
    }

    pub(crate) fn share_of(self, whole: Money) -> Option<f64> {
        (whole.0 != 0).then(|| self.0 as f64 / whole.0 as f64)
    }

    pub(crate) fn abs(self) -> Money {
        Money(self.0.saturating_abs())
    }
}

impl Add for Money {
    type Output = Money;
    fn add(self, other: Money) -> Money {
        Money(self.0.saturating_add(other.0))
    }
}

impl Sub for Money {
    type Output = Money;
    fn sub(self, other: Money) -> Money {
        Money(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Money) {
        *self = *self + other;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Money>>(terms: I) -> Money {
        terms.fold(Money::ZERO, Add::add)
    }
}

/// Dollars and cents, as in `$3,600.90`. An amount that would round to nothing is `<$0.01`. The
/// price of one request can ask for more decimals, as with `{:.4}`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = f.precision().unwrap_or(2);
        let least = 0.1_f64.powi(decimals as i32);
        let amount = self.usd().abs();
        let (bound, amount) = if amount > 0.0 && amount < least / 2.0 {
            ("<", least)
        } else {
            ("", amount)
        };
        let mut digits = format!("{amount:.decimals$}");
        let point = digits.find('.').unwrap_or(digits.len());
        for place in (1..point).rev().skip(2).step_by(3) {
            digits.insert(place, ',');
        }
        f.pad_integral(self.0 >= 0, "", &format!("{bound}${digits}"))
    }
}

/// Dollars in a format that people read, such as JSON. A binary one keeps the exact amount.
impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_f64(self.usd())
        } else {
            serializer.serialize_i128(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Money, D::Error> {
        if deserializer.is_human_readable() {
            f64::deserialize(deserializer).map(Money::from_usd)
        } else {
            i128::deserialize(deserializer).map(Money)
        }
    }
}

/// The price of one token, in whole picodollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rate(u64);

impl Rate {
    pub const ZERO: Rate = Rate(0);
    /// Dearer than anything, for a choice that is not open.
    pub const NEVER: Rate = Rate(u64::MAX);

    pub fn from_usd_per_million(usd: f64) -> Rate {
        Rate((usd * 1e6).round() as u64)
    }

    pub fn usd_per_million(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn times(self, factor: f64) -> Rate {
        Rate((self.0 as f64 * factor).round() as u64)
    }
}

impl Add for Rate {
    type Output = Rate;
    fn add(self, other: Rate) -> Rate {
        Rate(self.0.saturating_add(other.0))
    }
}

impl Mul<Tokens> for Rate {
    type Output = Money;
    fn mul(self, tokens: Tokens) -> Money {
        Money(i128::try_from(u128::from(self.0) * u128::from(tokens.0)).unwrap_or(i128::MAX))
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.usd_per_million())
    }
}

#[cfg(test)]
mod tests {
    use super::Money;

    #[test]
    fn money_is_written_in_dollars_and_cents() {
        for (usd, text) in [
            (0.0, "$0.00"),
            (0.0049, "<$0.01"),
            (0.0553, "$0.06"),
            (-0.3, "-$0.30"),
            (999.99, "$999.99"),
            (999.999, "$1,000.00"),
            (-123_456.0, "-$123,456.00"),
            (1_234_567.8, "$1,234,567.80"),
        ] {
            assert_eq!(Money::from_usd(usd).to_string(), text);
        }
        assert_eq!(format!("{:.4}", Money::from_usd(0.0049)), "$0.0049");
    }
}
