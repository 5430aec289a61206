//! The sessions and people of some requests, and an amount shared out among them.
//!
//! An interval needs the sum of each session or person. So that a tally stays small, more than
//! [`MOST_KEPT`] of them are dealt into that many groups, by a hash of their names. Shards deal alike,
//! so their groups add up.

use std::collections::BTreeSet;
use std::ops::Sub;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Selection;
use crate::merge::{Merge, tally};
use crate::trace::{Name, RequestId, Trace};
use crate::units::Money;

pub const MOST_KEPT: usize = 1_024;

/// The hash of a name, or else the number of a group. Every hash is greater than every number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Key(u64);

impl Key {
    fn of(name: &str) -> Key {
        Key(xxh3_64(name.as_bytes()) | 1 << 63)
    }

    fn group(self) -> Key {
        Key(self.0 % MOST_KEPT as u64)
    }

    fn is_group(self) -> bool {
        self == self.group()
    }
}

tally! {
    /// A number of sessions.
    pub struct Sessions {
        whole: usize,
        /// Those that go on in other shards, and must count once.
        split: BTreeSet<Key>,
    }
}

impl Sessions {
    /// Counts sessions of a trace, each of which comes once.
    pub fn of<'a>(names: impl Iterator<Item = &'a str>, trace: &Trace) -> Sessions {
        let mut sessions = Sessions::default();
        for name in names {
            if trace.is_split(name) {
                sessions.split.insert(Key::of(name));
            } else {
                sessions.whole += 1;
            }
        }
        sessions
    }

    pub fn count(&self) -> usize {
        self.whole + self.split.len()
    }
}

tally! {
    /// How many sessions and people some requests have.
    pub struct Census {
        pub sessions: Sessions,
        /// The sessions with requests that name no person.
        nameless: Sessions,
        people: BTreeSet<Key>,
    }
}

impl Census {
    /// How many people there are, if the logs name several. A session that names none counts as one.
    pub fn people(&self) -> Option<usize> {
        (self.people.len() > 1).then(|| self.people.len() + self.nameless.count())
    }
}

/// An amount for each session, person or group, in order of key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sums(Vec<(Key, Money)>);

impl Sums {
    pub fn amounts(&self) -> impl Iterator<Item = Money> + Clone {
        self.0.iter().map(|&(_, amount)| amount)
    }

    pub fn are_of_groups(&self) -> bool {
        self.0.first().is_some_and(|&(key, _)| key.is_group())
    }

    fn join_equal_keys(&mut self) {
        self.0.sort_by_key(|&(key, _)| key);
        self.0.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            if is_same {
                kept.1 += later.1;
            }
            is_same
        });
    }
}

impl Merge for Sums {
    fn merge(&mut self, later: Sums) {
        self.0.extend(later.0);
        self.join_equal_keys();
        if self.0.len() > MOST_KEPT || self.are_of_groups() {
            self.0.iter_mut().for_each(|(key, _)| *key = key.group());
            self.join_equal_keys();
        }
    }
}

/// An amount, by session and by person.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spread {
    pub by_session: Sums,
    /// `None` where no request names a person.
    by_person: Option<Sums>,
}

impl Spread {
    pub fn total(&self) -> Money {
        self.by_session.amounts().sum()
    }

    pub fn by_person(&self) -> &Sums {
        self.by_person.as_ref().unwrap_or(&self.by_session)
    }
}

impl Merge for Spread {
    fn merge(&mut self, later: Spread) {
        if self.by_person.is_some() || later.by_person.is_some() {
            let own = self
                .by_person
                .get_or_insert_with(|| self.by_session.clone());
            own.merge(later.by_person().clone());
        }
        self.by_session.merge(later.by_session);
    }
}

impl Sub for &Spread {
    type Output = Spread;
    fn sub(self, other: &Spread) -> Spread {
        let mut negated = other.clone();
        let all = negated
            .by_person
            .iter_mut()
            .chain([&mut negated.by_session]);
        for (_, amount) in all.flat_map(|sums| &mut sums.0) {
            *amount = Money::ZERO - *amount;
        }
        negated.merge(self.clone());
        negated
    }
}

/// Whose each request of a selection is.
pub struct Units {
    pub census: Census,
    sessions: Places,
    people: Option<Places>,
}

impl Units {
    pub(super) fn of(selection: &Selection<'_>) -> Units {
        let trace = selection.trace;
        let mut places = HashMap::default();
        let mut threads = Vec::new();
        let by_request = selection.requests().map(|(_, request)| {
            *places.entry(request.thread).or_insert_with(|| {
                threads.push(trace.thread(request));
                threads.len() - 1
            })
        });
        let by_request: Vec<usize> = by_request.collect();

        let count = |names: HashSet<&Name>| Sessions::of(names.into_iter().map(|it| &**it), trace);
        let users = threads.iter().filter_map(|it| it.user.as_deref());
        let people: BTreeSet<Key> = users.map(Key::of).collect();
        let sessions = count(threads.iter().map(|it| &it.session).collect());
        let nameless = if people.is_empty() {
            sessions.clone()
        } else {
            let nameless = threads.iter().filter(|it| it.user.is_none());
            count(nameless.map(|it| &it.session).collect())
        };

        let of_sessions = threads.iter().map(|it| Key::of(&it.session));
        let of_people = threads
            .iter()
            .map(|it| Key::of(it.user.as_ref().unwrap_or(&it.session)));
        Units {
            sessions: Places::of(of_sessions.collect(), &by_request),
            people: (!people.is_empty()).then(|| Places::of(of_people.collect(), &by_request)),
            census: Census {
                sessions,
                nameless,
                people,
            },
        }
    }

    /// Shares out the `amount` of each of `requests`, which are those of the selection.
    pub(super) fn spread(
        &self,
        requests: &[RequestId],
        amount: impl Fn(RequestId) -> Money,
    ) -> Spread {
        let amounts = || requests.iter().map(|&id| amount(id));
        Spread {
            by_session: self.sessions.sum(amounts()),
            by_person: self.people.as_ref().map(|people| people.sum(amounts())),
        }
    }
}

/// Some keys in order, and each request's place among them.
struct Places {
    keys: Vec<Key>,
    by_request: Vec<u16>,
}

impl Places {
    /// `threads` has each request's index into `by_thread`.
    fn of(mut by_thread: Vec<Key>, threads: &[usize]) -> Places {
        let mut distinct = HashSet::default();
        for &key in &by_thread {
            if distinct.len() <= MOST_KEPT {
                distinct.insert(key);
            }
        }
        if distinct.len() > MOST_KEPT {
            by_thread.iter_mut().for_each(|key| *key = key.group());
            distinct = (0..MOST_KEPT as u64).map(Key).collect();
        }
        let mut keys = Vec::from_iter(distinct);
        keys.sort_unstable();
        let place = |key: &Key| keys.partition_point(|other| other < key) as u16;
        let places: Vec<u16> = by_thread.iter().map(place).collect();
        Places {
            by_request: threads.iter().map(|&thread| places[thread]).collect(),
            keys,
        }
    }

    fn sum(&self, amounts: impl Iterator<Item = Money>) -> Sums {
        let mut sums = Vec::from_iter(self.keys.iter().map(|&key| (key, Money::ZERO)));
        for (&place, amount) in self.by_request.iter().zip(amounts) {
            sums[usize::from(place)].1 += amount;
        }
        Sums(sums)
    }
}
