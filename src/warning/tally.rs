//! The warnings of many shards, as those of all their traffic.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Warning, WarningKind};
use crate::merge::Merge;
use crate::text::plural;
use crate::units::{Money, Tokens};

/// A number in a message that adds up across shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Figure {
    Requests(usize),
    LoggedRequests(usize),
    Calls(usize),
    Rows(usize),
    BadLines(usize),
    Tokens(Tokens),
    Money(Money),
}

impl Figure {
    fn plus(self, other: Figure) -> Figure {
        match (self, other) {
            (Figure::Requests(a), Figure::Requests(b)) => Figure::Requests(a + b),
            (Figure::LoggedRequests(a), Figure::LoggedRequests(b)) => Figure::LoggedRequests(a + b),
            (Figure::Calls(a), Figure::Calls(b)) => Figure::Calls(a + b),
            (Figure::Rows(a), Figure::Rows(b)) => Figure::Rows(a + b),
            (Figure::BadLines(a), Figure::BadLines(b)) => Figure::BadLines(a + b),
            (Figure::Tokens(a), Figure::Tokens(b)) => Figure::Tokens(a + b),
            (Figure::Money(a), Figure::Money(b)) => Figure::Money(a + b),
            _ => self,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Figure::Requests(count) => f.write_str(&plural(count, "request")),
            Figure::LoggedRequests(count) => f.write_str(&plural(count, "logged request")),
            Figure::Calls(count) => f.write_str(&plural(count, "call")),
            Figure::Rows(count) => f.write_str(&plural(count, "row")),
            Figure::BadLines(count) => f.write_str(&plural(count, "bad line")),
            Figure::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Figure::Money(usd) => usd.fmt(f),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Warnings {
    shards: usize,
    said: Vec<Said>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Said {
    kind: WarningKind,
    message: String,
    figures: [Option<Figure>; 2],
    shards: usize,
    /// Whether the shards gave it with different numbers, which are not known to add up.
    varies: bool,
}

impl Said {
    /// Its words, but for numbers, the plurals that they bring, and the examples listed below them.
    fn wording(&self) -> impl Iterator<Item = &str> {
        let is_number =
            |word: &&str| word.starts_with(|it: char| it.is_numeric() || "$<".contains(it));
        let heading = self.message.lines().next().unwrap_or_default();
        let words = heading.split(' ').filter(move |word| !is_number(word));
        words.map(|word| word.trim_end_matches(['s', ',', '.', ':', ';']))
    }

    fn add(&mut self, later: Said) {
        self.shards += later.shards;
        self.varies |= later.varies || (self.figures[0].is_none() && self.message != later.message);
        for (own, later) in self.figures.iter_mut().zip(later.figures) {
            if let (Some(own), Some(later)) = (own, later) {
                let before = std::mem::replace(own, own.plus(later));
                self.message = self
                    .message
                    .replacen(&before.to_string(), &own.to_string(), 1);
            }
        }
    }
}

impl Warnings {
    /// Those of one shard.
    pub fn of(warnings: &[Warning]) -> Warnings {
        let said = warnings.iter().map(|warning| Said {
            kind: warning.kind,
            message: warning.message.clone(),
            figures: warning.figures,
            shards: 1,
            varies: false,
        });
        Warnings {
            shards: 1,
            said: said.collect(),
        }
    }

    pub fn conclude(&self) -> Vec<Warning> {
        let holds = |said: &&Said| said.shards == self.shards || !said.kind.says_never();
        let warning = |said: &Said| {
            let mut message = said.message.clone();
            if said.varies {
                message += &format!(" (the numbers are those of one shard of {})", said.shards);
            }
            // The message is a line already, or a list that must keep its lines.
            Warning {
                message,
                figures: said.figures,
                ..Warning::new(said.kind, "")
            }
        };
        self.said.iter().filter(holds).map(warning).collect()
    }
}

impl Merge for Warnings {
    fn merge(&mut self, later: Warnings) {
        self.shards += later.shards;
        let earlier = self.said.len();
        for said in later.said {
            let alike = |own: &Said| own.kind == said.kind && own.wording().eq(said.wording());
            let known = &self.said[..earlier];
            let same = known.iter().position(|own| own.message == said.message);
            match same.or_else(|| known.iter().position(alike)) {
                Some(place) => self.said[place].add(said),
                None => self.said.push(said),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(shards: &[Vec<Warning>]) -> Vec<String> {
        let mut all = Warnings::default();
        shards.iter().for_each(|own| all.merge(Warnings::of(own)));
        all.conclude().into_iter().map(|it| it.message).collect()
    }

    #[test]
    fn figures_add_up_and_other_numbers_say_that_they_are_of_one_shard() {
        let warm = |requests, tokens| {
            let figures = [Figure::Requests(requests), Figure::Tokens(Tokens(tokens))];
            let message = format!("{} read {}", figures[0], figures[1]);
            Warning::new(WarningKind::OutsideWarmth, message).counting(figures)
        };
        let sized =
            |count| Warning::new(WarningKind::EstimatedSizes, format!("{count} are guessed"));
        assert_eq!(
            merged(&[vec![warm(1, 900), sized(4)], vec![warm(2, 600), sized(7)]]),
            [
                "3 requests read 1.5k tokens",
                "4 are guessed (the numbers are those of one shard of 2)"
            ]
        );
    }

    #[test]
    fn a_rule_is_unmatched_only_if_no_shard_matches_it() {
        let unmatched = |rule| {
            Warning::new(
                WarningKind::UnmatchedRule,
                format!("{rule} matches nothing"),
            )
        };
        let shards = [
            vec![unmatched("clock"), unmatched("memory")],
            vec![unmatched("memory")],
        ];
        assert_eq!(merged(&shards), ["memory matches nothing"]);
    }
}
