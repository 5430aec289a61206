//! Which sessions were dearest: of all, and on the dearest day.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::civil::Date;
use serde::Serialize;

use super::history::Days;
use super::sessions::{Session, Story, story};
use crate::analysis::cost::Bill;
use crate::analysis::explain::Miss;
use crate::analysis::groups::Key;
use crate::analysis::spread::Sessions;
use crate::analysis::{By, Selection};
use crate::merge::{First, Merge, tally};
use crate::replay::Totals;
use crate::trace::RequestId;
use crate::units::{Money, Tokens};

/// These bound the size of a report, however many logs there are.
const SESSIONS: usize = 6;
const SESSIONS_OF_THE_DAY: usize = 3;

#[derive(Debug, Serialize)]
pub struct DearestDay {
    pub date: Date,
    pub totals: Totals,
    pub session_count: usize,
    /// Dearest first.
    pub sessions: Vec<DayShare>,
}

#[derive(Debug, Serialize)]
pub struct DayShare {
    /// A place in the report's `sessions`, from 0.
    pub session: usize,
    /// What that session cost on this day.
    pub usd: Money,
}

/// Sorts dearest first, and without prices, largest first.
type Rank<N = String> = (Reverse<(Money, Tokens)>, N);

tally! {
    struct Ranking {
        sessions: Sessions,
        leaders: BTreeSet<Rank>,
    }
}

/// A session is whole in its shard, so the dearest of all are among the dearest of each.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub(super) struct Dearest {
    overall: Ranking,
    by_day: BTreeMap<Date, Ranking>,
    stories: BTreeMap<String, First<(Bill, Story)>>,
}

impl Ranking {
    fn of(amounts: Vec<Rank<&str>>, room: usize, selection: &Selection<'_>) -> Ranking {
        let sessions = Sessions::of(amounts.iter().map(|&(_, name)| name), selection.trace);
        let mut whole = amounts;
        whole.retain(|&(_, name)| !selection.trace.is_split(name));
        if whole.len() > room {
            whole.select_nth_unstable(room);
        }
        let leaders = whole
            .into_iter()
            .take(room)
            .map(|(rank, name)| (rank, name.to_owned()));
        Ranking {
            sessions,
            leaders: leaders.collect(),
        }
    }

    fn keep(&mut self, room: usize) {
        while self.leaders.len() > room {
            self.leaders.pop_last();
        }
    }
}

impl Dearest {
    pub fn of(selection: &Selection<'_>, days: &Days, misses: &[Miss]) -> Dearest {
        let billed = selection.only(|request| request.billed.is_some());
        let (names, sessions) = billed.number_by(By::Session);
        let names: Vec<&str> = names.into_iter().filter_map(Key::name).collect();
        let (dates, date_numbers) = billed.number_by(By::Day);
        let mut overall = vec![(Money::ZERO, Tokens::ZERO); names.len()];
        let mut on_days: Vec<HashMap<u32, (Money, Tokens)>> = vec![HashMap::default(); dates.len()];
        for (((_, request), &session), day) in billed.requests().zip(&sessions).zip(date_numbers) {
            let usage = request.billed.unwrap_or_default();
            let usd = billed
                .rates(request)
                .map_or(Money::ZERO, |rates| rates.cost(&usage));
            for sum in [
                &mut overall[session as usize],
                on_days[day as usize].entry(session).or_default(),
            ] {
                *sum = (sum.0 + usd, sum.1 + usage.prompt());
            }
        }

        // A shard cannot know which day will turn out dearest.
        let dearest_day = days.dearest().map(|(date, _)| date);
        let may_be_dearest = |date: &Date| selection.trace.is_shard() || Some(*date) == dearest_day;
        let of_day = |(date, amounts): (Key<'_>, HashMap<u32, _>)| {
            let date = date.date().filter(may_be_dearest)?;
            let amounts = amounts
                .into_iter()
                .map(|(session, sum)| (Reverse(sum), names[session as usize]));
            Some((
                date,
                Ranking::of(amounts.collect(), SESSIONS_OF_THE_DAY, selection),
            ))
        };
        let overall = overall.into_iter().map(Reverse).zip(names.iter().copied());
        let mut dearest = Dearest {
            overall: Ranking::of(overall.collect(), SESSIONS, selection),
            by_day: dates.into_iter().zip(on_days).filter_map(of_day).collect(),
            stories: BTreeMap::new(),
        };

        let leaders = dearest.leaders();
        let mut requests: Vec<Option<Vec<RequestId>>> = names
            .iter()
            .map(|name| leaders.contains(name).then(Vec::new))
            .collect();
        for (&id, &session) in billed.indices.iter().zip(&sessions) {
            requests[session as usize]
                .iter_mut()
                .for_each(|own| own.push(id));
        }
        let stories = names.iter().zip(requests).filter_map(|(&name, own)| {
            let own = billed.of(own?);
            let bill = Bill::of(&own);
            Some((name.to_owned(), First((bill, story(&own, &bill, misses)))))
        });
        dearest.stories = stories.collect();
        dearest
    }

    fn leaders(&self) -> BTreeSet<&str> {
        let rankings = self.by_day.values().chain([&self.overall]);
        rankings
            .flat_map(|it| &it.leaders)
            .map(|(_, name)| &**name)
            .collect()
    }

    fn drop_other_stories(&mut self) {
        let mut stories = std::mem::take(&mut self.stories);
        let leaders = self.leaders();
        stories.retain(|name, _| leaders.contains(&**name));
        self.stories = stories;
    }

    /// The dearest sessions, then any others that the dearest day points to, and that day.
    pub fn conclude(mut self, days: &Days) -> (Vec<Session>, Option<DearestDay>) {
        let day = days.dearest();
        self.by_day
            .retain(|&date, _| day.is_some_and(|(dearest, _)| date == dearest));
        self.drop_other_stories();
        let sessions = self
            .stories
            .into_iter()
            .map(|(name, First((bill, story)))| Session {
                group: bill.named(name),
                story,
            });
        let mut sessions: Vec<Session> = sessions.collect();
        sessions.sort_by_key(|it| Reverse((it.group.totals.usd, it.group.totals.tokens.prompt())));
        let day = day
            .zip(self.by_day.into_values().next())
            .map(|((date, totals), ranking)| {
                let shares = ranking
                    .leaders
                    .iter()
                    .filter_map(|(Reverse((usd, _)), name)| {
                        let session = sessions.iter().position(|it| it.group.key == *name)?;
                        Some(DayShare { session, usd: *usd })
                    });
                DearestDay {
                    date,
                    totals,
                    session_count: ranking.sessions.count(),
                    sessions: shares.collect(),
                }
            });
        (sessions, day)
    }
}

impl Merge for Dearest {
    fn merge(&mut self, later: Dearest) {
        self.overall.merge(later.overall);
        self.overall.keep(SESSIONS);
        Merge::merge(&mut self.by_day, later.by_day);
        self.by_day
            .values_mut()
            .for_each(|day| day.keep(SESSIONS_OF_THE_DAY));
        Merge::merge(&mut self.stories, later.stories);
        self.drop_other_stories();
    }
}
