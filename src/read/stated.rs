//! The costs that agents work out for themselves. They only check our prices, so one that makes no
//! sense is passed over and never spoils its line.

use super::raw::Raw;
use crate::units::Money;

/// Far above any session's cost, and far below what could overflow a total.
const MAX_USD: f64 = 1e9;

pub(super) fn dollars(usd: f64) -> Option<Money> {
    (0.0..MAX_USD).contains(&usd).then(|| Money::from_usd(usd))
}

pub(super) fn dollars_in(json: Option<Raw<'_>>) -> Option<Money> {
    dollars(json?.parse().ok()?)
}
