use std::fmt;
use std::num::NonZeroU64;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An instant, to the millisecond.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
// It is counted from before any date, so that an `Option<Time>` takes no more room than a `Time`.
pub struct Time(NonZeroU64);

impl Time {
    /// How far apart the clocks of two hosts that write one log may be.
    pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(10);

    /// Milliseconds since the Unix epoch.
    pub fn unix_millis(self) -> i64 {
        i64::MIN.wrapping_add_unsigned(self.0.get())
    }

    fn new(unix_millis: i64) -> Time {
        Time(NonZeroU64::new(unix_millis.abs_diff(i64::MIN)).unwrap_or(NonZeroU64::MIN))
    }

    /// The instant so many milliseconds after the Unix epoch.
    pub fn from_unix_millis(millis: i64) -> Time {
        Time::new(millis.clamp(
            Timestamp::MIN.as_millisecond(),
            Timestamp::MAX.as_millisecond() - 1,
        ))
    }

    /// A Unix time in seconds, or in the smaller unit that puts it before the year 5000.
    pub(crate) fn from_unix(number: f64) -> Time {
        let mut millis = number * 1e3;
        while millis.is_finite() && millis > 1e14 {
            millis /= 1e3;
        }
        Time::from_unix_millis(millis.round() as i64)
    }

    pub(crate) fn start_of(date: civil::Date, zone: &TimeZone) -> Option<Time> {
        zone.to_timestamp(date.into()).ok().map(Time::from)
    }

    pub(crate) fn local(self, zone: &TimeZone) -> civil::DateTime {
        zone.to_datetime(self.timestamp())
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.unix_millis()).unwrap_or(Timestamp::MAX)
    }
}

/// The Unix epoch.
impl Default for Time {
    fn default() -> Time {
        Time::new(0)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time::new(timestamp.as_millisecond())
    }
}

/// ISO 8601, where a time without an offset is UTC, or a Unix time since 2001.
impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Time, String> {
        if let Ok(timestamp) = text.parse::<Timestamp>() {
            return Ok(timestamp.into());
        }
        // The ranges leave out dates that are written as digits: 20260601 and 20260601100000.
        if let Ok(number @ (1e9..1e13 | 1e15..1e19)) = text.parse() {
            return Ok(Time::from_unix(number));
        }
        let in_utc = text
            .parse()
            .and_then(|civil| TimeZone::UTC.to_timestamp(civil));
        in_utc
            .map(Time::from)
            .or(Err("a time must look like 2026-06-01T10:00:00Z".to_owned()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

/// ISO 8601 in a format that people read, such as JSON, and milliseconds in a binary one.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_i64(self.unix_millis());
        }
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        struct TextOrUnix;
        impl de::Visitor<'_> for TextOrUnix {
            type Value = Time;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an ISO 8601 or Unix time")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Time, E> {
                self.visit_f64(number as f64)
            }
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Time, E> {
                Ok(Time::from_unix(number))
            }
        }
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Time::new);
        }
        deserializer.deserialize_any(TextOrUnix)
    }
}

/// A length of time, to the millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

impl Duration {
    /// No time.
    pub const ZERO: Duration = Duration(0);
    pub(crate) const FOREVER: Duration = Duration(u64::MAX);

    /// A length in milliseconds.
    pub const fn from_millis(millis: u64) -> Duration {
        Duration(millis)
    }

    /// A length in seconds.
    pub const fn from_secs(seconds: u64) -> Duration {
        Duration(seconds.saturating_mul(1_000))
    }

    /// A length in minutes.
    pub const fn from_mins(minutes: u64) -> Duration {
        Duration(minutes.saturating_mul(60_000))
    }

    /// The length in milliseconds.
    pub fn millis(self) -> u64 {
        self.0
    }

    pub(crate) fn times(self, factor: f64) -> Duration {
        Duration((self.0 as f64 * factor) as u64)
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, length: Duration) -> Time {
        Time(self.0.saturating_add(length.0))
    }
}

impl Add for Duration {
    type Output = Duration;
    fn add(self, other: Duration) -> Duration {
        Duration(self.0.saturating_add(other.0))
    }
}

/// Zero where time ran backwards.
impl Sub for Time {
    type Output = Duration;
    fn sub(self, earlier: Time) -> Duration {
        Duration(self.0.get().saturating_sub(earlier.0.get()))
    }
}

impl FromStr for Duration {
    type Err = String;
    fn from_str(text: &str) -> Result<Duration, String> {
        let length = text.parse::<SignedDuration>().ok();
        let millis = length.and_then(|length| u64::try_from(length.as_millis()).ok());
        millis.map(Duration).ok_or(format!(
            "`{text}` is not a length of time such as 270s, 5m or 1h"
        ))
    }
}

/// Whole seconds in the fewest units: `45s`, `4m30s`, `12h`.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1_000;
        let parts = [
            (seconds / 3_600, 'h'),
            (seconds / 60 % 60, 'm'),
            (seconds % 60, 's'),
        ];
        let shown = parts.iter().filter(|(count, _)| *count > 0);
        let text: String = shown
            .map(|(count, unit)| format!("{count}{unit}"))
            .collect();
        f.pad(if text.is_empty() { "0s" } else { &text })
    }
}

/// As it displays in a format that people read, such as JSON, and milliseconds in a binary one.
impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_u64(self.0);
        }
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Duration);
        }
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}
