//! When some requests would have kept a prefix warm, and when their bills show that they found none.
//!
//! This is no second cache: it predicts no read. It asks whether the bills rule out that some threads
//! share a prefix. A cache can be asked only once the prefixes are settled, which this helps to do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};

use super::observed::Observed;
use crate::trace::Request;
use crate::units::Time;

/// The times of one segment, which are few.
#[derive(Default)]
pub(super) struct Uses {
    /// A prefix is warm after the first time of a span, and through the second.
    warm: Vec<(Time, Time)>,
    cold: Vec<Time>,
}

impl Uses {
    pub fn add(&mut self, request: &Request, own: &Observed) {
        if own.cached.is_zero() {
            return;
        }
        if own.marked && own.bill.read.is_zero() {
            self.cold.push(request.start);
        }
        let from = request.first_token;
        let until = request.start + own.lifetime;
        match self.warm.last_mut() {
            _ if until <= from => {}
            Some((start, end)) if (*start..=*end).contains(&from) => *end = until.max(*end),
            _ => self.warm.push((from, until)),
        }
    }

    pub fn is_warm(&self, at: Time) -> bool {
        let mut spans = self.warm.iter();
        spans.any(|&(from, until)| from < at && at <= until)
    }
}

/// The times of all the segments that share a prefix.
#[derive(Default)]
pub(super) struct Timeline {
    /// Disjoint spans, by their start.
    warm: BTreeMap<Time, Time>,
    cold: BTreeSet<Time>,
}

impl Timeline {
    pub fn add(&mut self, uses: &Uses) {
        for &(from, until) in &uses.warm {
            self.add_warm(from, until);
        }
        self.cold.extend(&uses.cold);
    }

    fn add_warm(&mut self, from: Time, mut until: Time) {
        while let Some((&start, end)) = self.warm.range_mut(..=until).next_back()
            && *end >= from
        {
            until = until.max(*end);
            if start <= from {
                *end = until;
                return;
            }
            self.warm.remove(&start);
        }
        self.warm.insert(from, until);
    }

    pub fn is_warm(&self, at: Time) -> bool {
        let latest = self.warm.range(..at).next_back();
        latest.is_some_and(|(_, &until)| at <= until)
    }

    /// Whether one of the two found nothing while the other kept the prefix warm.
    pub fn contradicts(&self, uses: &Uses) -> bool {
        let has_miss = |&(from, until): &(Time, Time)| {
            let mut misses = self.cold.range((Excluded(from), Included(until)));
            misses.next().is_some()
        };
        uses.cold.iter().any(|&at| self.is_warm(at)) || uses.warm.iter().any(has_miss)
    }

    /// Whether one of its segments found nothing while any of them kept the prefix warm.
    pub fn contradicts_itself(&self) -> bool {
        self.cold.iter().any(|&at| self.is_warm(at))
    }
}
