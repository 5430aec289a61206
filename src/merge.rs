//! Sums that add up across shards of traffic.
//!
//! An analysis first *tallies* some requests, and then *concludes* from the tally. A tally holds
//! sums and no verdict, so the tallies of two shards merge into that of both. A trace that is not
//! cut is simply the only shard.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use serde::{Deserialize, Serialize};

use crate::units::{Money, Time, Tokens, Usage};

pub(crate) trait Merge {
    /// Adds the tally of a later shard.
    fn merge(&mut self, later: Self);
}

/// Declares a struct that merges field by field, and can be sent to another process.
macro_rules! tally {
    (
        $(#[$about:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_about:meta])* $field_visibility:vis $field:ident: $type:ty,)+
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        $visibility struct $name {
            $($(#[$field_about])* $field_visibility $field: $type,)+
        }

        impl $crate::merge::Merge for $name {
            fn merge(&mut self, later: $name) {
                $($crate::merge::Merge::merge(&mut self.$field, later.$field);)+
            }
        }
    };
}
pub(crate) use tally;

macro_rules! merge_by_adding {
    ($($type:ty),+) => {$(
        impl Merge for $type {
            fn merge(&mut self, later: $type) {
                *self += later;
            }
        }
    )+};
}
merge_by_adding!(usize, Money, Tokens, Usage);

/// Whether it holds in any shard.
impl Merge for bool {
    fn merge(&mut self, later: bool) {
        *self |= later;
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, later: Option<T>) {
        match (self, later) {
            (Some(own), Some(later)) => own.merge(later),
            (own @ None, later) => *own = later,
            (Some(_), None) => {}
        }
    }
}

impl<T: Merge, const N: usize> Merge for [T; N] {
    fn merge(&mut self, later: [T; N]) {
        for (own, later) in self.iter_mut().zip(later) {
            own.merge(later);
        }
    }
}

impl<K: Ord, V: Merge> Merge for BTreeMap<K, V> {
    fn merge(&mut self, later: BTreeMap<K, V>) {
        for (key, value) in later {
            match self.entry(key) {
                btree_map::Entry::Occupied(own) => own.into_mut().merge(value),
                btree_map::Entry::Vacant(free) => drop(free.insert(value)),
            }
        }
    }
}

impl<T: Ord> Merge for BTreeSet<T> {
    fn merge(&mut self, later: BTreeSet<T>) {
        self.extend(later);
    }
}

/// Lists are joined.
impl<T> Merge for Vec<T> {
    fn merge(&mut self, later: Vec<T>) {
        self.extend(later);
    }
}

/// A fact that any shard which has it can stand for. That of the first is kept.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct First<T>(pub T);

impl<T> Merge for First<T> {
    fn merge(&mut self, _: First<T>) {}
}

/// The least value of any shard.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Least<T>(pub T);

impl<T: Ord> Merge for Least<T> {
    fn merge(&mut self, later: Least<T>) {
        if later.0 < self.0 {
            *self = later;
        }
    }
}

/// The greatest value of any shard.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Greatest<T>(pub T);

impl<T: Ord> Merge for Greatest<T> {
    fn merge(&mut self, later: Greatest<T>) {
        if later.0 > self.0 {
            *self = later;
        }
    }
}

/// The first and the last of some times.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ends(pub Option<[Time; 2]>);

impl Ends {
    pub fn add(&mut self, time: Time) {
        let [first, last] = self.0.unwrap_or([time; 2]);
        self.0 = Some([first.min(time), last.max(time)]);
    }
}

impl Merge for Ends {
    fn merge(&mut self, later: Ends) {
        later
            .0
            .into_iter()
            .flatten()
            .for_each(|time| self.add(time));
    }
}

impl FromIterator<Time> for Ends {
    fn from_iter<I: IntoIterator<Item = Time>>(times: I) -> Ends {
        let mut ends = Ends::default();
        times.into_iter().for_each(|time| ends.add(time));
        ends
    }
}
