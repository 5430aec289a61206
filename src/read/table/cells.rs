//! Counts and times as spreadsheets spell them. What one cell leaves open, its column settles.

use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use regex::Regex;

use super::iso::iso;
use super::trimmed;
use crate::text::pattern;
use crate::units::Time;

const WORDS_FOR_NOTHING: [&str; 9] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"];

/// A cell without what surrounds it, unless it says nothing.
#[inline]
pub(super) fn content(cell: &str) -> Option<&str> {
    match cell.as_bytes() {
        [b'0'..=b'9'] | [b'0'..=b'9', .., b'#'..=b'~'] => Some(cell),
        [b'A'..=b'z', _, _, _, .., b'#'..=b'~'] => Some(cell),
        _ => unwrapped(cell),
    }
}

fn unwrapped(cell: &str) -> Option<&str> {
    let cell = trimmed(cell);
    // Exports put an apostrophe before what a spreadsheet would take for a formula.
    let unguarded = cell
        .strip_prefix('\'')
        .filter(|rest| rest.starts_with(['=', '+', '-', '@']));
    let cell = unguarded.unwrap_or(cell);
    let is_nothing = WORDS_FOR_NOTHING
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word));
    (!is_nothing).then_some(cell)
}

/// The digits before an ending that is either three decimals or a group of thousands.
pub(super) fn without_three_zeros(cell: &str) -> Option<&str> {
    cell.strip_suffix(".000").or(cell.strip_suffix(",000"))
}

/// Whether a cell shows that its table writes three decimals, so that `2.000` is 2.
pub(super) fn has_three_decimals(cell: &str) -> bool {
    without_three_zeros(cell).is_some_and(|whole| {
        whole == "0" || (whole.len() > 3 && whole.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

/// A whole number. Tokens have no fractions, so `1.234` and `1,234` both group thousands.
pub(super) fn count(cell: &str, three_decimals: bool) -> Option<u64> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([1-9][0-9]{0,2}(?:[.,'’\s][0-9]{3})+|[0-9]+)(?:[.,]0+)?$"));
    // pandas writes every count as `12.0` in a column that has an empty cell.
    if let Ok(count) = cell.strip_suffix(".0").unwrap_or(cell).parse() {
        return Some(count);
    }
    if let Some((digits, _)) = cell.split_once(['e', 'E']) {
        let number: f64 = cell.replace(',', ".").parse().ok()?;
        let digits = digits.bytes().filter(u8::is_ascii_digit).count();
        // R writes 1e+05 for just that, but a spreadsheet's 1.2E+06 has been rounded.
        let is_exact = cell.contains('e') || number < 10f64.powf(digits as f64);
        return (is_exact && number >= 0.0 && number.fract() == 0.0).then_some(number as u64);
    }
    let number = if three_decimals {
        without_three_zeros(cell).unwrap_or(cell)
    } else {
        cell
    };
    let whole = NUMBER.captures(number)?.get(1)?;
    whole
        .as_str()
        .replace(|letter: char| !letter.is_ascii_digit(), "")
        .parse()
        .ok()
}

/// An amount of dollars, whose last point or comma marks the decimals. `Included` and `Free` are none.
pub(super) fn usd(cell: &str) -> Option<f64> {
    const MINUS: [char; 4] = ['-', '−', '(', ')'];
    if let Ok(usd) = cell.parse::<f64>() {
        return usd.is_finite().then_some(usd);
    }
    let bare = cell.replace(['$', ' '], "");
    let digits = bare.trim_matches(MINUS);
    let number = match digits.rsplit_once(['.', ',']) {
        Some((whole, decimals)) => format!("{}.{decimals}", whole.replace(['.', ','], "")),
        None => digits.to_owned(),
    };
    let usd = number.parse::<f64>().ok().filter(|usd| usd.is_finite())?;
    Some(if digits == bare { usd } else { -usd })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DayOrder {
    DayFirst,
    MonthFirst,
}

/// When a row happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum When {
    Day(Date),
    At(Time),
}

impl When {
    /// A day starts in the zone of the report, so that it keeps its date there.
    pub fn time(self, zone: &TimeZone) -> Option<Time> {
        match self {
            When::Day(date) => Time::start_of(date, zone),
            When::At(time) => Some(time),
        }
    }
}

/// The three parts of a date, and what follows them.
fn split_date(cell: &str) -> Option<([&str; 3], &str)> {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?([0-9]{1,4}|[a-z]{3,9})[-/. ]+([0-9]{1,2}|[a-z]{3,9})[-/., ]+([0-9]{1,4})(?:$|[t,\s]+(.*))",
        )
    });
    let found = DATE.captures(cell)?;
    let [a, b, c, rest] = [1, 2, 3, 4].map(|part| found.get(part).map_or("", |part| part.as_str()));
    Some(([a, b, c], rest))
}

pub(super) fn has_date(cell: &str) -> bool {
    iso(cell).is_some()
        || !cell.contains(':')
        || cell.parse::<Time>().is_ok()
        || split_date(cell).is_some()
}

/// The order that a date proves. Nobody writes the month first with dots.
#[inline]
pub(super) fn day_order(cell: &str) -> Option<DayOrder> {
    let year = cell.as_bytes().first_chunk::<4>();
    if year.is_some_and(|year| year.iter().all(u8::is_ascii_digit)) {
        return None;
    }
    let ([first, second, _], _) = split_date(cell)?;
    match (first.parse::<u8>().ok()?, second.parse::<u8>().ok()?) {
        (_, 13..) => Some(DayOrder::MonthFirst),
        (13.., _) => Some(DayOrder::DayFirst),
        _ => cell[first.len()..]
            .starts_with('.')
            .then_some(DayOrder::DayFirst),
    }
}

#[derive(Clone, Copy)]
pub(super) enum BadTime {
    /// It could be day first or month first.
    Ambiguous,
    Rounded,
    Unknown,
}

/// A time without an offset is UTC.
pub(super) fn when(cell: &str, order: Option<DayOrder>) -> Result<When, BadTime> {
    if let Some(time) = iso(cell) {
        return Ok(When::At(time));
    }
    if let Ok(unix) = cell.parse::<u64>() {
        return numbered(unix as f64);
    }
    if let Some(time) = cell.contains(':').then(|| cell.parse().ok()).flatten() {
        return Ok(When::At(time));
    }
    if let Ok(number) = cell.replace(',', ".").parse::<f64>() {
        // A spreadsheet saves a Unix time as 1.78137E+09, which is hours off.
        if cell
            .split_once(['e', 'E'])
            .is_some_and(|(digits, _)| digits.len() <= 10)
        {
            return Err(BadTime::Rounded);
        }
        return numbered(number);
    }
    if let Some(unix) = count(cell, false) {
        return numbered(unix as f64);
    }
    let ([a, b, c], clock) = split_date(cell).ok_or(BadTime::Unknown)?;
    let is_word = |part: &str| part.starts_with(|letter: char| letter.is_alphabetic());
    let [year, month, day] = match order {
        _ if is_word(a) => [c, a, b],
        _ if a.len() == 4 => [a, b, c],
        _ if is_word(b) || a == b => [c, b, a],
        Some(DayOrder::DayFirst) => [c, b, a],
        Some(DayOrder::MonthFirst) => [c, a, b],
        None => return Err(BadTime::Ambiguous),
    };
    let date = date(year, month, day).ok_or(BadTime::Unknown)?;
    if clock.is_empty() {
        Some(When::Day(date))
    } else {
        at(date, clock).map(When::At)
    }
    .ok_or(BadTime::Unknown)
}

/// A spreadsheet's days since 1899, a date without separators, or a Unix time.
pub(super) fn numbered(number: f64) -> Result<When, BadTime> {
    const DAYS_TO_1970: f64 = 25_569.0;
    let when = match number {
        40_000.0..80_000.0 => {
            let time = Time::from_unix(((number - DAYS_TO_1970) * 86_400.0).round());
            let is_day = number.fract() == 0.0;
            Some(if is_day {
                When::Day(time.local(&TimeZone::UTC).date())
            } else {
                When::At(time)
            })
        }
        2e7..3e7 => number.to_string().parse().ok().map(When::Day),
        1e9..1e19 => Some(When::At(Time::from_unix(number))),
        _ => None,
    };
    when.ok_or(BadTime::Unknown)
}

fn date(year: &str, month: &str, day: &str) -> Option<Date> {
    let names = "jan feb mar apr may jun jul aug sep oct nov dec"
        .split(' ')
        .zip(1..);
    let mut named = names.filter(|(name, _)| month.to_lowercase().starts_with(name));
    let month = month
        .parse()
        .ok()
        .or(named.next().map(|(_, number)| number))?;
    let year = year.parse::<i16>().ok()? + if year.len() == 2 { 2000 } else { 0 };
    Date::new(year, month, day.parse().ok()?).ok()
}

fn at(date: Date, clock: &str) -> Option<Time> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^([0-9]{1,2})(:[0-9:.,]+)\s*([ap]m)?\s*(?:z|utc|gmt)?\s*([+-][0-9:]+)?$")
    });
    let found = CLOCK.captures(clock)?;
    let hour: u8 = found[1].parse().ok()?;
    let hour = match found
        .get(3)
        .map(|half| half.as_str().eq_ignore_ascii_case("pm"))
    {
        Some(is_pm) => hour % 12 + 12 * u8::from(is_pm),
        None => hour,
    };
    let offset = found.get(4).map_or("Z", |offset| offset.as_str());
    format!("{date}T{hour:02}{}{offset}", &found[2])
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_read_in_any_locale() {
        for cell in [
            "12345",
            "12,345",
            "12.345",
            "12 345",
            "12\u{a0}345",
            "12345.0",
            "12.345,00",
        ] {
            assert_eq!(count(cell, false), Some(12_345), "{cell}");
        }
        assert_eq!(
            [count("2.000", false), count("2.000", true)],
            [Some(2_000), Some(2)]
        );
        assert_eq!(
            [count("1e+05", false), count("1,2E+01", false)],
            [Some(100_000), Some(12)]
        );
        for cell in ["-1", "1.5", "0.123", "1.2E+06", "12k", "inf"] {
            assert_eq!(count(cell, false), None, "{cell}");
        }
    }

    #[test]
    fn a_negative_amount_reads_as_spreadsheets_write_it() {
        for cell in ["-0.25", "−0,25", "($0.25)", "0.25-", "-$0.25", "-2.5e-1"] {
            assert_eq!(usd(cell), Some(-0.25), "{cell}");
        }
    }

    #[test]
    fn one_instant_reads_in_every_spelling() {
        // 2026-06-13 is day 20,617 of the Unix epoch, and 18:00 is three quarters of it.
        let expected = When::At("2026-06-13T18:00:00Z".parse().unwrap());
        for cell in [
            "2026-06-13 18:00",
            "2026-06-13 20:00:00 +0200",
            "2026/06/13 18:00:00 UTC",
            "13.06.2026 18:00",
            "6/13/26 6:00 PM",
            "Jun 13, 2026, 6:00:00 pm",
            "Sat, 13 Jun 2026 18:00:00 GMT",
            "1781373600",
            "1781373600000",
            "46186,75",
        ] {
            assert_eq!(when(cell, day_order(cell)).ok(), Some(expected), "{cell}");
        }
        assert!(matches!(when("01/02/2026", None), Err(BadTime::Ambiguous)));
    }
}
