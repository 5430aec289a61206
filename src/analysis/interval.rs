//! How much a difference in dollars owes to which sessions happen to be in the logs.

use foldhash::HashMap;
use serde::Serialize;

use super::Selection;
use crate::trace::{RequestId, ThreadId};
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

/// A 95% bootstrap interval.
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
    pub fn of(selection: &Selection<'_>, amount: impl Fn(RequestId) -> Money) -> Estimate {
        let mut by_thread: HashMap<ThreadId, Money> = HashMap::default();
        for (index, request) in selection.requests() {
            *by_thread.entry(request.thread).or_default() += amount(index);
        }
        let threads = by_thread
            .iter()
            .map(|(&thread, &sum)| (&selection.trace.threads[thread], sum));
        let first_user = threads.clone().find_map(|(thread, _)| thread.user.as_ref());
        let by_user = threads
            .clone()
            .any(|(thread, _)| thread.user.is_some() && thread.user.as_ref() != first_user);
        let mut by_unit: HashMap<&str, Money> = HashMap::default();
        for (thread, sum) in threads {
            let unit = match &thread.user {
                Some(user) if by_user => user,
                _ => &thread.session,
            };
            *by_unit.entry(unit).or_default() += sum;
        }
        let mut sums: Vec<Money> = by_unit.into_values().collect();
        sums.sort_unstable();
        let over = if by_user {
            Unit::People
        } else {
            Unit::Sessions
        };
        Estimate {
            usd: sums.iter().copied().sum(),
            interval: (sums.len() > 1).then(|| bootstrap(&sums, over)),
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

fn bootstrap(sums: &[Money], over: Unit) -> Interval {
    let mut random = fastrand::Rng::with_seed(SEED);
    let dollars: Vec<f64> = sums.iter().map(|sum| sum.usd()).collect();
    let mut draw = || {
        dollars
            .iter()
            .map(|_| dollars[random.u32(..dollars.len() as u32) as usize])
            .sum()
    };
    let mut totals: Vec<Money> = (0..DRAWS).map(|_| Money::from_usd(draw())).collect();
    totals.sort_unstable();
    let tail = DRAWS / 40;
    Interval {
        low: totals[tail],
        high: totals[DRAWS - 1 - tail],
        over,
        units: sums.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_about_two_standard_errors_wide_on_each_side() {
        // 100 draws of $0 or $2: the sum has a mean of $100 and a deviation of $10.
        let sums: Vec<Money> = (0..100)
            .map(|index| Money::from_usd(f64::from(index % 2 * 2)))
            .collect();
        let Interval { low, high, .. } = bootstrap(&sums, Unit::Sessions);
        assert!(
            (low.usd() - 80.4).abs() < 3.0 && (high.usd() - 119.6).abs() < 3.0,
            "{low} to {high}"
        );
    }
}
