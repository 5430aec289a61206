//! Prices that depend on the time of day.

use jiff::civil;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::units::Time;

/// What multiplies the prices of a request that is made at one of some times.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct OffPeak {
    pub prompt: f64,
    pub output: f64,
    pub when: Vec<Window>,
}

/// Some hours of some days, in UTC. An empty list stands for all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Window {
    #[serde(default)]
    days: Vec<Weekday>,
    #[serde(default)]
    hours: Vec<Hours>,
}

impl Window {
    pub(super) fn daily(hours: Hours) -> Window {
        Window {
            days: Vec::new(),
            hours: vec![hours],
        }
    }
}

/// Monday is 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i8")]
struct Weekday(i8);

impl TryFrom<i8> for Weekday {
    type Error = &'static str;
    fn try_from(day: i8) -> Result<Weekday, Self::Error> {
        (1..=7)
            .contains(&day)
            .then_some(Weekday(day))
            .ok_or("a day is 1 (Monday) to 7 (Sunday)")
    }
}

/// From a time up to another, past midnight if that is no later.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Hours(pub civil::Time, pub civil::Time);

impl Hours {
    fn holds(self, time: civil::Time) -> bool {
        let Hours(from, to) = self;
        if from < to {
            from <= time && time < to
        } else {
            from <= time || time < to
        }
    }

    /// The hours of the day that none of `ranges` holds.
    pub fn outside(ranges: &[Hours]) -> Vec<Hours> {
        let mut ends: Vec<_> = ranges
            .iter()
            .flat_map(|&Hours(from, to)| [from, to])
            .collect();
        ends.sort();
        ends.dedup();
        let between = ends.iter().zip(ends.iter().cycle().skip(1));
        between
            .filter(|&(&from, _)| !ranges.iter().any(|range| range.holds(from)))
            .map(|(&from, &to)| Hours(from, to))
            .collect()
    }
}

impl TryFrom<String> for Hours {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Hours, Self::Error> {
        let ends = text.split_once('-');
        ends.and_then(|(from, to)| Some(Hours(from.parse().ok()?, to.parse().ok()?)))
            .ok_or("expected a range of hours such as 16:30-00:30")
    }
}

impl From<Hours> for String {
    fn from(Hours(from, to): Hours) -> String {
        format!("{}-{}", from.strftime("%H:%M"), to.strftime("%H:%M"))
    }
}

impl OffPeak {
    pub fn covers(&self, at: Time) -> bool {
        let utc = at.local(&TimeZone::UTC);
        let day = Weekday(utc.weekday().to_monday_one_offset());
        self.when.iter().any(|Window { days, hours }| {
            (days.is_empty() || days.contains(&day))
                && (hours.is_empty() || hours.iter().any(|hours| hours.holds(utc.time())))
        })
    }
}
