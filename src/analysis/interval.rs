//! How much a difference in dollars owes to which sessions happen to be in the logs.

use serde::Serialize;

use super::spread::{Census, MOST_KEPT, Spread};
use crate::units::Money;

const SEED: u64 = 1;
const DRAWS: usize = 1_000;

/// What is drawn as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Sessions,
    /// One person's sessions resemble one another, so where the logs name people, they are drawn.
    People,
}

/// A 95% bootstrap interval, or over very many units the normal one that it tends to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Interval {
    pub low: Money,
    pub high: Money,
    pub over: Unit,
    pub units: usize,
}

/// The sum of an amount over a study's requests. One session alone gives no interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Estimate {
    pub usd: Money,
    pub interval: Option<Interval>,
}

impl Estimate {
    pub fn of(amount: &Spread, census: &Census) -> Estimate {
        let (sums, over, units) = match census.people() {
            Some(people) => (amount.by_person(), Unit::People, people),
            None => (&amount.by_session, Unit::Sessions, census.sessions.count()),
        };
        let interval = (units > 1).then(|| {
            let [low, high] = if sums.are_of_groups() {
                normal(sums.amounts(), units)
            } else {
                bootstrap(sums.amounts())
            };
            Interval {
                low,
                high,
                over,
                units,
            }
        });
        Estimate {
            usd: amount.total(),
            interval,
        }
    }

    /// The estimate of a rising or falling function of the sum.
    pub fn map(self, function: impl Fn(Money) -> Money) -> Estimate {
        let interval = self.interval.map(|interval| {
            let [a, b] = [interval.low, interval.high].map(&function);
            Interval {
                low: a.min(b),
                high: a.max(b),
                ..interval
            }
        });
        Estimate {
            usd: function(self.usd),
            interval,
        }
    }
}

fn bootstrap(sums: impl Iterator<Item = Money>) -> [Money; 2] {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut dollars: Vec<f64> = sums.map(Money::usd).collect();
    dollars.sort_unstable_by(f64::total_cmp);
    let mut draw = || {
        dollars
            .iter()
            .map(|_| dollars[random.u32(..dollars.len() as u32) as usize])
            .sum()
    };
    let mut totals: Vec<Money> = (0..DRAWS).map(|_| Money::from_usd(draw())).collect();
    totals.sort_unstable();
    let tail = DRAWS / 40;
    [totals[tail], totals[DRAWS - 1 - tail]]
}

/// What a bootstrap over so many `units` tends to, from the sums of the groups that they were dealt into.
///
/// Its variance is Σx² − T²/n, for amounts x with the total T. Two units share one of G groups with
/// the chance 1/G, so the squares of the groups' sums add up to about Σx² + (T² − Σx²)/G.
fn normal(groups: impl Iterator<Item = Money> + Clone, units: usize) -> [Money; 2] {
    const DEVIATIONS: f64 = 1.96;
    let total: Money = groups.clone().sum();
    let chance = 1.0 / MOST_KEPT as f64;
    let of_groups: f64 = groups.map(|sum| sum.usd().powi(2)).sum();
    let of_units = (of_groups - total.usd().powi(2) * chance) / (1.0 - chance);
    let variance = (of_units - total.usd().powi(2) / units as f64).max(0.0);
    let margin = Money::from_usd(DEVIATIONS * variance.sqrt());
    [total - margin, total + margin]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn none_or_two_dollars(count: u32) -> impl Iterator<Item = Money> {
        (0..count).map(|index| Money::from_usd(f64::from(index % 2 * 2)))
    }

    #[test]
    fn the_interval_is_about_two_standard_errors_wide_on_each_side() {
        // 100 draws of $0 or $2: the sum has a mean of $100 and a deviation of $10.
        let [low, high] = bootstrap(none_or_two_dollars(100));
        assert!(
            (low.usd() - 80.4).abs() < 3.0 && (high.usd() - 119.6).abs() < 3.0,
            "{low} to {high}"
        );
    }

    #[test]
    fn groups_give_the_interval_of_the_sessions_in_them() {
        // 40,000 such draws have a deviation of $200, and 1.96 of those are $392.
        let mut random = fastrand::Rng::with_seed(SEED);
        let mut groups = vec![Money::ZERO; MOST_KEPT];
        none_or_two_dollars(40_000).for_each(|usd| groups[random.usize(..MOST_KEPT)] += usd);
        let [low, high] = normal(groups.into_iter(), 40_000);
        assert_eq!(low + high, Money::from_usd(80_000.0));
        assert!((high.usd() - 40_392.0).abs() < 40.0, "{low} to {high}");
    }
}
