//! Making the traces of the shards and of the sample, where one machine has all calls.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::calls::Sessions;
use super::warmth::Warmth;
use super::{Cut, Run, Session, Traffic, Volume, run};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::merge::Merge;
use crate::trace::{Request, Seat, Trace};

/// An ambiguous id is answered with a few of the sessions that it could mean.
const NAMESAKES: usize = 8;

pub(super) struct Shards {
    pub cut: Cut,
    sessions: Sessions,
    /// By shard, the numbers of its calls and of its guests', in ascending order.
    members: Vec<Vec<u32>>,
    warmth: OnceLock<Warmth>,
}

impl Shards {
    /// What a session, by its place among `sessions`, is to a shard that has it.
    fn seat(&self, session: usize, shard: usize) -> Seat {
        let mut seats = self.cut.seats(&self.sessions.all[session]);
        let here = seats.find(|&(number, _)| number == shard);
        here.map_or(Seat::Guest, |(_, seat)| seat)
    }
}

impl Traffic {
    pub(super) fn shards(&self) -> &Shards {
        self.shards.get_or_init(|| {
            let sessions = self.calls.sessions(self.shard_calls);
            let cut = self.cut_of(sessions.all.iter());
            let mut members = vec![Vec::new(); cut.shards()];
            for call in 0..self.len() as u32 {
                for (shard, _) in cut.seats(&sessions.all[sessions.of(call)]) {
                    members[shard].push(call);
                }
            }
            Shards {
                cut,
                sessions,
                members,
                warmth: OnceLock::new(),
            }
        })
    }

    fn cut_of<'s>(&self, sessions: impl Iterator<Item = &'s Session> + Clone) -> Cut {
        let volumes = sessions.clone().map(|it| it.volume);
        let posts = sessions.filter(|it| it.is_post(self.shard_calls));
        let all = volumes.fold(Volume::default(), Volume::and);
        Cut::new(all, self.shard_calls, posts.copied())
    }

    fn cold_shard(&self, shard: usize, catalog: &Catalog) -> Result<Trace> {
        let shards = self.shards();
        let seat = |session| shards.seat(session, shard);
        self.calls
            .trace(&shards.members[shard], &shards.sessions, seat, catalog)
    }

    /// Where the cut needs it, this takes a pass over all shards.
    fn warmth(&self, catalog: &Catalog) -> Result<Option<&Warmth>> {
        let Shards { cut, warmth, .. } = self.shards();
        if warmth.get().is_some() || !cut.needs_warmth() {
            return Ok(warmth.get());
        }
        let runs: Vec<(Run, usize)> = run::merged(cut.shards(), |shard| {
            let runs = Run::all(&self.cold_shard(shard, catalog)?);
            Ok(runs.into_iter().map(|run| (run, shard)).collect())
        })?;
        Ok(Some(warmth.get_or_init(|| Warmth::of(runs))))
    }

    /// `shard` is the one that the trace is of, if any.
    fn warmed(&self, trace: Trace, shard: Option<usize>, catalog: &Catalog) -> Result<Trace> {
        let uses = self.warmth(catalog)?.map(|it| it.uses_for(&trace, shard));
        self.calls.warmed(trace, &uses.unwrap_or_default(), catalog)
    }

    /// Merges what `tally` gives for the trace of each shard.
    pub(crate) fn by_shard<T: Merge + Default + Send>(
        &self,
        catalog: &Catalog,
        tally: impl Fn(&Trace) -> Result<T> + Sync,
    ) -> Result<T> {
        // Otherwise each worker would begin that pass by itself.
        self.warmth(catalog)?;
        run::merged(self.shards().cut.shards(), |shard| {
            tally(&self.warmed(self.cold_shard(shard, catalog)?, Some(shard), catalog)?)
        })
    }

    /// The sample, drawn from the sessions that have a request which a filter `keeps`.
    pub(crate) fn sample(
        &self,
        catalog: &Catalog,
        keeps: Option<impl Fn(&Request, &Trace) -> bool + Sync>,
    ) -> Result<Trace> {
        let sessions = &self.shards().sessions;
        let mut is_wanted = vec![keeps.is_none(); sessions.all.len()];
        if let Some(keeps) = keeps {
            let kept: Vec<usize> = self.by_bills(|trace, calls| {
                let with_calls = trace.requests.iter().zip(calls);
                let kept = with_calls.filter(|(request, _)| keeps(request, trace));
                Ok(kept.map(|(_, &call)| sessions.of(call)).collect())
            })?;
            kept.into_iter()
                .for_each(|session| is_wanted[session] = true);
        }
        let wanted = sessions.all.iter().zip(&is_wanted).filter(|&(_, &is)| is);
        let cut = self.cut_of(wanted.map(|(session, _)| session));
        // Sessions that the filter leaves out may be far more than the sample has room for.
        let seat = |(session, &is_wanted)| cut.in_sample(session).filter(|_| is_wanted);
        let seats: Vec<Option<Seat>> = sessions.all.iter().zip(&is_wanted).map(seat).collect();
        let calls = (0..self.len() as u32).filter(|&call| seats[sessions.of(call)].is_some());
        let seat = |session: usize| seats[session].unwrap_or_default();
        let trace = self
            .calls
            .trace(&Vec::from_iter(calls), sessions, seat, catalog)?;
        let mut trace = self.warmed(trace, None, catalog)?;
        cut.weigh_sample(&mut trace);
        Ok(trace)
    }

    /// The shard of the session with this id, and a few of the sessions whose ids begin so. Where
    /// none does, it is the first shard.
    pub(crate) fn around(&self, id: &str, catalog: &Catalog) -> Result<Trace> {
        let shards = self.shards();
        let sessions = &shards.sessions;
        let name = |call: u32| {
            self.calls
                .session_name(call)
                .filter(|it| it.starts_with(id))
        };
        let calls = 0..self.len() as u32;
        let fitting: BTreeSet<&str> = calls.clone().filter_map(name).collect();
        let fitting = Vec::from_iter(fitting.into_iter().take(NAMESAKES));
        let is_fitting = |&call: &u32| name(call).is_some_and(|it| fitting.contains(&it));
        let mut calls = Vec::from_iter(calls.filter(is_fitting));
        let first = calls
            .iter()
            .find(|&&call| name(call) == fitting.first().copied());
        let own_shard = |&call: &u32| {
            let mut seats = shards.cut.seats(&sessions.all[sessions.of(call)]);
            Some(seats.find(|&(_, seat)| seat == Seat::Own)?.0)
        };
        let shard = first.and_then(own_shard).unwrap_or(0);
        calls.extend(&shards.members[shard]);
        calls.sort_unstable();
        calls.dedup();
        let trace = self.calls.trace(&calls, sessions, |_| Seat::Own, catalog)?;
        self.warmed(trace, Some(shard), catalog)
    }
}
