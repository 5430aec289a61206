//! The bill over time, and when the client's version or its TTL changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use serde::Serialize;

use crate::analysis::cost::{Bill, Group};
use crate::analysis::groups::Key;
use crate::analysis::{By, Selection};
use crate::merge::{Least, Merge, tally};
use crate::provider::Rules;
use crate::replay::Totals;
use crate::trace::{Agent, Name, Request};
use crate::units::{Duration, Money, Time, Tokens};

/// With more days than this a column would be under a pixel wide on a phone, so months are shown.
const MOST_DAYS: usize = 200;

#[derive(Debug, Serialize)]
pub struct History {
    pub by: By,
    /// Those with a dated bill, in order.
    pub periods: Vec<Period>,
}

#[derive(Debug, Serialize)]
pub struct Period {
    #[serde(flatten)]
    pub group: Group,
    /// Those first seen here, other than each client's very first.
    pub new_versions: Vec<Name>,
    /// The TTL that main threads wrote most tokens at, where it was another before.
    pub new_ttl: Option<Duration>,
}

tally! {
    /// The bills that have a date.
    pub(super) struct Days {
        pub days: BTreeMap<Date, Day>,
    }
}

tally! {
    pub(super) struct Day {
        pub priced: Bill,
        unpriced: Bill,
        /// What its prompts would have cost as plain input.
        pub plain_input: Money,
        /// What main threads wrote, by TTL.
        written: BTreeMap<Duration, Tokens>,
        /// The first start of each client and version.
        versions: BTreeMap<[Name; 2], Least<Time>>,
    }
}

impl Day {
    pub fn bill(&self) -> Bill {
        let mut bill = self.priced;
        bill.merge(self.unpriced);
        bill
    }

    fn add(&mut self, request: &Request, selection: &Selection<'_>, rules: &Rules) {
        let Some(usage) = request.billed else { return };
        let rates = selection.rates(request);
        match rates {
            Some(rates) => {
                self.priced.add(request, Some(rates));
                self.plain_input += rates.input * usage.prompt();
            }
            None => self.unpriced.add(request, None),
        }
        let thread = selection.trace.thread(request);
        if let Some(version) = &request.version {
            self.versions
                .entry([thread.client.clone(), version.clone()])
                .or_insert(Least(request.start));
        }
        if let (Agent::Main, Some(short), Some(long), Some(bill)) =
            (thread.agent, rules.short, rules.long, request.prompt_bill())
        {
            for (ttl, tokens) in [(short, bill.write_short), (long, bill.write_long)] {
                if !tokens.is_zero() {
                    *self.written.entry(ttl).or_default() += tokens;
                }
            }
        }
    }
}

impl Days {
    pub fn of(selection: &Selection<'_>) -> Days {
        let rules = selection.catalog.rules_by_route(&selection.trace.routes);
        let (keys, numbers) = selection.number_by(By::Day);
        let mut days = vec![Day::default(); keys.len()];
        for ((_, request), number) in selection.requests().zip(numbers) {
            days[number as usize].add(request, selection, &rules[request.route]);
        }
        let dated = keys
            .into_iter()
            .zip(days)
            .filter_map(|(key, day)| Some((key.date()?, day)));
        Days {
            days: dated
                .filter(|(_, day)| day.bill().totals.requests > 0)
                .collect(),
        }
    }

    /// `None` where there is no second day to be dearer than.
    pub fn dearest(&self) -> Option<(Date, Totals)> {
        let days = self
            .days
            .iter()
            .map(|(&date, day)| (date, day.bill().totals));
        let dearest = days.min_by_key(|(_, totals)| Reverse((totals.usd, totals.tokens.prompt())));
        dearest.filter(|(_, totals)| self.days.len() > 1 && totals.usd > Money::ZERO)
    }

    pub fn history(&self) -> History {
        let by = if self.days.len() <= MOST_DAYS {
            By::Day
        } else {
            By::Month
        };
        let mut parts: BTreeMap<String, Day> = BTreeMap::new();
        for (&date, day) in &self.days {
            let key = if by == By::Day {
                Key::Day(date)
            } else {
                Key::Month(date.year(), date.month())
            };
            parts.entry(key.to_string()).or_default().merge(day.clone());
        }
        let mut seen: HashMap<Name, HashSet<Name>> = HashMap::default();
        let mut last_ttl = None;
        let period = |(key, part): (String, Day)| {
            let mut versions = Vec::from_iter(&part.versions);
            versions.sort_by_key(|&(_, &Least(start))| start);
            let new_versions = versions.into_iter().filter_map(|([client, version], _)| {
                let seen = seen.entry(client.clone()).or_default();
                (seen.insert(version.clone()) && seen.len() > 1).then(|| version.clone())
            });
            let most_written = part
                .written
                .iter()
                .max_by_key(|&(ttl, tokens)| (tokens, ttl));
            let ttl = most_written.map(|(&ttl, _)| ttl);
            Period {
                group: part.bill().named(key),
                new_versions: new_versions.collect(),
                new_ttl: ttl.filter(|&ttl| last_ttl.replace(ttl).is_some_and(|last| last != ttl)),
            }
        };
        History {
            by,
            periods: parts.into_iter().map(period).collect(),
        }
    }
}
