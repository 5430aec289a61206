//! Time zones, and the dates and times that people type.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use crate::error::{Error, Result};
use crate::units::Time;

/// Where days begin. Parse one from a name such as `Europe/Paris`; the default is UTC.
#[derive(Clone, Debug)]
pub struct TimeZone(pub(crate) jiff::tz::TimeZone);

impl TimeZone {
    /// The zone of this machine.
    pub fn system() -> TimeZone {
        TimeZone(jiff::tz::TimeZone::system())
    }

    /// The start of a date such as `2026-06-01`, or a time such as `2026-06-01T10:00`. A time may
    /// have an offset of its own, and may be a Unix time.
    pub fn start_of(&self, text: &str) -> Result<Time> {
        self.instant(text, Some)
    }

    /// Like [`start_of`](TimeZone::start_of), except that a date stands for its end.
    pub fn end_of(&self, text: &str) -> Result<Time> {
        self.instant(text, |date| date.tomorrow().ok())
    }

    fn instant(&self, typed: &str, day: fn(Date) -> Option<Date>) -> Result<Time> {
        let text = typed.trim();
        // jiff would parse a time as a date too, and drop its hour.
        let time = if text.contains(['T', 't', ' ']) {
            self.time_of_day(text).map(Time::from)
        } else if let Ok(date) = text.parse() {
            day(date).and_then(|date| Time::start_of(date, &self.0))
        } else {
            // A smaller number is more likely a year or a mistyped date than a time before 2001.
            let unix = text
                .parse()
                .ok()
                .filter(|number| (1e9..1e19).contains(number));
            unix.map(Time::from_unix)
        };
        time.ok_or_else(|| {
            Error::Invalid(format!(
                "`{typed}` is not a date such as 2026-06-01, nor a time such as 2026-06-01T10:00"
            ))
        })
    }

    fn time_of_day(&self, text: &str) -> Option<Timestamp> {
        if let Ok(with_offset) = text.parse() {
            return Some(with_offset);
        }
        // A zone in brackets would be parsed and then ignored.
        if text.ends_with(']') {
            return None;
        }
        self.0.to_timestamp(text.parse::<DateTime>().ok()?).ok()
    }
}

/// The name that people know a zone by, if it has one.
pub(crate) fn name(zone: &jiff::tz::TimeZone) -> Option<String> {
    zone.iana_name().map(|name| name.replace("Etc/UTC", "UTC"))
}

impl Default for TimeZone {
    fn default() -> TimeZone {
        TimeZone(jiff::tz::TimeZone::UTC)
    }
}

impl FromStr for TimeZone {
    type Err = Error;
    fn from_str(name: &str) -> Result<TimeZone> {
        jiff::tz::TimeZone::get(name).map(TimeZone).map_err(|_| {
            Error::Invalid(format!(
                "unknown time zone `{name}`; try UTC or Europe/Paris"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_means_the_instant_that_was_typed() {
        // Paris is two hours ahead of UTC in June.
        let paris: TimeZone = "Europe/Paris".parse().unwrap();
        let nine_utc: Time = "2026-06-01T09:00:00Z".parse().unwrap();
        for text in [
            "2026-06-01T11",
            "2026-06-01 11",
            "2026-06-01T1100",
            "2026-06-01 11:00",
            "20260601T110000",
            "2026-06-01T09Z",
            "2026-06-01T05-04",
            "1780304400",
            "1780304400000",
        ] {
            assert_eq!(paris.start_of(text).unwrap(), nine_utc, "{text}");
            assert_eq!(paris.end_of(text).unwrap(), nine_utc, "{text}");
        }
        for date in ["2026-06-01", "20260601"] {
            assert_eq!(
                paris.start_of(date).unwrap().to_string(),
                "2026-05-31T22:00:00.000Z"
            );
            assert_eq!(
                paris.end_of(date).unwrap().to_string(),
                "2026-06-01T22:00:00.000Z"
            );
        }
        for text in [
            "2026",
            "20261301",
            "2026-06-01T25",
            "2026-06-01T10:00[Asia/Tokyo]",
            "",
        ] {
            assert!(paris.start_of(text).is_err(), "{text}");
        }
    }
}
