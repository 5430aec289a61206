//! The times that programs write, read several times as fast as a parser of all spellings does.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::units::Time;

/// A time of this century such as `2026-06-13T10:01:00.250Z`, `2026-06-13 10:01:00` or
/// `2026-06-13 12:01:00+02`.
#[inline]
pub(super) fn iso(cell: &str) -> Option<Time> {
    let (fixed, mut rest) = cell.as_bytes().split_first_chunk::<19>()?;
    let [
        b'2',
        b'0',
        _,
        _,
        b'-',
        _,
        _,
        b'-',
        _,
        _,
        b'T' | b' ',
        _,
        _,
        b':',
        _,
        _,
        b':',
        _,
        _,
    ] = fixed
    else {
        return None;
    };
    let at = |place: usize| two_digits(fixed[place], fixed[place + 1]);
    let year = 2000 + i16::from(at(2)?);
    let civil = DateTime::new(year, at(5)?, at(8)?, at(11)?, at(14)?, at(17)?, 0).ok()?;
    let mut millis = 0;
    if let [b'.', fraction @ ..] = rest {
        let digits @ 1..=9 = fraction.iter().take_while(|it| it.is_ascii_digit()).count() else {
            return None;
        };
        for (digit, worth) in fraction[..digits].iter().zip([100, 10, 1]) {
            millis += i64::from(digit - b'0') * worth;
        }
        rest = &fraction[digits..];
    }
    let ahead_minutes = match *rest {
        [] | [b'Z'] | [b' ', b'U', b'T', b'C'] => 0,
        [sign, h, i] => minutes(sign, two_digits(h, i)?, 0)?,
        [sign, h, i, b':', m, n] | [sign, h, i, m, n] => {
            minutes(sign, two_digits(h, i)?, two_digits(m, n)?)?
        }
        _ => return None,
    };
    let seconds = Offset::UTC.to_timestamp(civil).ok()?.as_second() - ahead_minutes * 60;
    Some(Time::from_unix_millis(seconds * 1_000 + millis))
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
}

fn minutes(sign: u8, hours: i8, minutes: i8) -> Option<i64> {
    let length = i64::from(hours) * 60 + i64::from(minutes);
    match (sign, hours, minutes) {
        (b'+', ..24, ..60) => Some(length),
        (b'-', ..24, ..60) => Some(-length),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_the_general_parser(
            cell in r"20[0-9]{2}-[01][0-9]-[0-3][0-9][T ][0-2][0-9]:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][01][0-9](:?[0-5][0-9])?)?"
        ) {
            prop_assert_eq!(iso(&cell), cell.parse().ok());
        }
    }
}
