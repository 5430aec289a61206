//! Grouping requests by day, model, project and the like.

use foldhash::HashMap;
use jiff::civil::Date;
use serde::Serialize;

use super::Selection;
use crate::trace::{Depth, Name, Numbering, Request, RequestId};

/// What requests can be grouped by. It displays as its name, and is parsed from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum By {
    /// The day of the bill.
    Day,
    /// The month of the bill.
    Month,
    /// The model.
    Model,
    /// The project, which for a coding agent is its folder.
    Project,
    /// The session.
    Session,
    /// Main agent or subagent.
    Agent,
    /// The client's version.
    Version,
    /// The person, or the label of an exported trace.
    User,
    /// The system prompt, in whatever version: one for each agent, route or helper call.
    Prompt,
}

impl By {
    /// How deeply logs must be read for their bills to be grouped by all of these.
    pub fn depth(all: &[By]) -> Depth {
        if all.contains(&By::Prompt) {
            Depth::Prefixes
        } else {
            Depth::Bills
        }
    }
}

/// A group's value for each thing that it is grouped by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
pub struct GroupKey(Vec<String>);

impl GroupKey {
    pub fn name(&self) -> String {
        self.0.join(", ")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Day(Date),
    Month(i16, i8),
    Name(&'a str),
}

impl<'a> Key<'a> {
    pub fn date(self) -> Option<Date> {
        match self {
            Key::Day(date) => Some(date),
            _ => None,
        }
    }

    pub fn name(self) -> Option<&'a str> {
        match self {
            Key::Name(name) => Some(name),
            _ => None,
        }
    }
}

impl std::fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Key::Day(date) => write!(f, "{date}"),
            Key::Month(year, month) => write!(f, "{year}-{month:02}"),
            Key::Name(name) => f.write_str(name),
        }
    }
}

impl<'a> Selection<'a> {
    /// The requests of each group, in order of key.
    pub fn groups(&self, by: &[By]) -> Vec<(GroupKey, Selection<'a>)> {
        let (keys, numbers) = self.number_groups(by);
        let mut members: Vec<Vec<RequestId>> = vec![Vec::new(); keys.len()];
        for (&id, number) in self.indices.iter().zip(numbers) {
            members[number as usize].push(id);
        }
        let mut groups = Vec::from_iter(
            keys.into_iter()
                .zip(members.into_iter().map(|it| self.of(it))),
        );
        groups.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        groups
    }

    /// The requests of each client, in order of name.
    pub fn by_client(&self) -> Vec<(&'a Name, Selection<'a>)> {
        let mut clients: Vec<(&Name, Vec<RequestId>)> = Vec::new();
        for (id, request) in self.requests() {
            let client = &self.trace.thread(request).client;
            match clients.iter_mut().find(|(name, _)| *name == client) {
                Some((_, own)) => own.push(id),
                None => clients.push((client, vec![id])),
            }
        }
        clients.sort_unstable_by_key(|&(name, _)| name);
        clients
            .into_iter()
            .map(|(name, own)| (name, self.of(own)))
            .collect()
    }

    /// The groups, and for each request the place of its own among them.
    pub fn number_groups(&self, by: &[By]) -> (Vec<GroupKey>, Vec<u32>) {
        let Some((&last, others)) = by.split_last() else {
            let all = (!self.indices.is_empty()).then_some(GroupKey(Vec::new()));
            return (Vec::from_iter(all), vec![0; self.indices.len()]);
        };
        let (values, mut numbers) = self.number_by(last);
        if others.is_empty() {
            let keys = values.iter().map(|value| GroupKey(vec![value.to_string()]));
            return (keys.collect(), numbers);
        }
        let (outer_keys, outer_numbers) = self.number_groups(others);
        let mut pairs = Numbering::default();
        for (number, outer) in numbers.iter_mut().zip(outer_numbers) {
            *number = pairs.of((outer, *number));
        }
        let keys = pairs.into_values().into_iter().map(|(outer, inner)| {
            let mut key = outer_keys[outer as usize].clone();
            key.0.push(values[inner as usize].to_string());
            key
        });
        (keys.collect(), numbers)
    }

    /// The values of one thing, and for each request the place of its own among them.
    pub fn number_by(&self, by: By) -> (Vec<Key<'a>>, Vec<u32>) {
        const MINUTE_MILLIS: i64 = 60_000;
        let mut values = Numbering::default();
        // Hashing a name and finding a date are slow, so each is done once for all requests that
        // are sure to have the same.
        let mut known = HashMap::default();
        let numbers = self.requests().map(|(_, request)| {
            let same = match by {
                By::Day | By::Month => request
                    .billed_at
                    .map(|at| at.unix_millis().div_euclid(MINUTE_MILLIS)),
                By::Model => Some(i64::from(request.route.0)),
                By::Session | By::Project | By::User => Some(i64::from(request.thread.0)),
                By::Agent => Some(self.trace.thread(request).agent as i64),
                By::Version | By::Prompt => None,
            };
            let mut number = || values.of(self.key(by, request));
            match same {
                Some(same) => *known.entry(same).or_insert_with(number),
                None => number(),
            }
        });
        let numbers = numbers.collect();
        (values.into_values(), numbers)
    }

    fn key(&self, by: By, request: &'a Request) -> Key<'a> {
        let thread = self.trace.thread(request);
        let date = || request.billed_at.map(|at| at.local(&self.zone).date());
        let named = |name: &'a Option<Name>| name.as_deref().map(Key::Name);
        let key = match by {
            By::Day => date().map(Key::Day),
            By::Month => date().map(|date| Key::Month(date.year(), date.month())),
            By::Model => Some(Key::Name(&self.trace.route(request).model)),
            By::Project => named(&thread.project),
            By::Session => Some(Key::Name(&thread.session)),
            By::Agent => Some(Key::Name(thread.agent.name())),
            By::Version => named(&request.version),
            By::User => named(&thread.user),
            By::Prompt => self
                .trace
                .layers
                .prompt(request.prompt.head)
                .map(|prompt| Key::Name(&prompt.name)),
        };
        key.unwrap_or(Key::Name("unknown"))
    }
}
