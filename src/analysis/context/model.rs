//! What a compaction leaves and costs. The logs' own compactions say so where there are any.
//!
//! For example, a conversation opened with 40,000 tokens, was compacted at 160,000, and went on with
//! 52,000. Then `after` is 52,000, and the 12,000 over its opening are priced as the summary. If the
//! 20 requests before grew the prompt by 21,000 and the 20 after by 27,000, `reread` is 6,000.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use crate::analysis::Selection;
use crate::client::Client;
use crate::trace::{Agent, Name, RequestId, Trace};
use crate::units::{Duration, Time, Tokens};

/// In 11 real compactions of Claude Code, the prompt fell to 10,000 to 13,000 tokens over the session's
/// first, and the next 20 requests grew it by 6,000 more than the 20 before.
const USUAL_SUMMARY: Tokens = Tokens(11_500);
const USUAL_REREAD: Tokens = Tokens(6_000);
/// No client is known to write a longer summary. What a prompt has beyond it was kept or loaded again.
const LONGEST_SUMMARY: Tokens = Tokens(20_000);
/// Growth is compared over so many requests before and after a compaction.
const SPAN: usize = 20;
/// Growth varies so much that fewer compactions than this say nothing of re-reading.
const FEWEST_FOR_REREAD: usize = 3;
/// An automatic compaction comes at no less than this share of the limit that sets it off.
const NEAR_A_LIMIT: f64 = 0.8;
/// A prompt that keeps more than this share of the one before was pruned, not summed up.
const MOST_KEPT: f64 = 0.7;

/// How each client of a selection compacts.
#[derive(Clone, Debug)]
pub struct CompactionModel {
    /// In order of name.
    pub clients: Vec<ClientModel>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientModel {
    #[serde(skip)]
    pub name: Name,
    #[serde(skip)]
    pub client: &'static Client,
    /// Whether the trace has no other client, so that a rule need not name this one.
    #[serde(skip)]
    pub(super) is_alone: bool,
    /// The whole prompt just after a compaction.
    pub after: Tokens,
    /// The output of the call that writes the summary.
    pub summary: Tokens,
    /// What the agent reads again after each compaction.
    pub reread: Tokens,
    /// How many compactions of the logs `after` and `summary` come from. With none they are assumed.
    pub own_compactions: usize,
    /// Whether `reread` comes from the logs too.
    pub reread_is_measured: bool,
    pub largest_prompt: Tokens,
    pub limit_in_use: Option<LimitInUse>,
    /// How long the cache keeps most of its prompts. Null where no time is promised.
    pub lifetime: Option<Duration>,
}

/// The limit that a client seems to have by now: its last two automatic compactions came near one
/// size, and no prompt has been much larger since.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LimitInUse {
    /// The largest prompt from the first of those on.
    pub peak: Tokens,
    /// The day after the last that had a larger prompt, if any had.
    pub since: Option<Date>,
}

impl CompactionModel {
    pub fn of(selection: &Selection<'_>) -> CompactionModel {
        let trace = selection.trace;
        let mut by_client: BTreeMap<&Name, Vec<RequestId>> = BTreeMap::new();
        for (id, request) in selection.requests() {
            let client = &trace.thread(request).client;
            by_client.entry(client).or_default().push(id);
        }
        let conversations = Conversations::of(trace);
        let models = by_client
            .into_values()
            .map(|ids| ClientModel::of(&selection.of(ids), &conversations));
        CompactionModel {
            clients: models.collect(),
        }
    }
}

impl ClientModel {
    /// `own` holds one client's requests, and at least one.
    fn of(own: &Selection<'_>, conversations: &Conversations<'_>) -> ClientModel {
        let trace = own.trace;
        let thread = trace.thread(&trace.requests[own.indices[0]]);
        let client = Client::of(thread);
        let compactions: Vec<Compaction> = own
            .indices
            .iter()
            .filter_map(|&id| conversations.compaction_before(id))
            .collect();
        let usual_after =
            || usual_opening(own, conversations) + client.compaction.keeps + USUAL_SUMMARY;
        // A resumed conversation opens with its old history, and so shows nothing of a summary's size.
        let summaries = compactions
            .iter()
            .map(|it| it.after - it.opening)
            .filter(|summary| !summary.is_zero());
        let reread = extra_growth(&compactions);
        let sizes = own.requests().map(|(_, request)| request.size);
        ClientModel {
            name: thread.client.clone(),
            client,
            is_alone: trace.threads.iter().all(|it| it.client == thread.client),
            after: median(compactions.iter().map(|it| it.after)).unwrap_or_else(usual_after),
            summary: median(summaries).map_or(USUAL_SUMMARY, |it| it.min(LONGEST_SUMMARY)),
            reread: reread.unwrap_or(USUAL_REREAD),
            own_compactions: compactions.len(),
            reread_is_measured: reread.is_some(),
            largest_prompt: sizes.max().unwrap_or_default(),
            limit_in_use: limit_in_use(own, &compactions),
            lifetime: usual_lifetime(own),
        }
    }

    /// Why the client's setting is not offered for the lowest limits.
    pub fn why_not_lower(&self) -> Option<&'static str> {
        let setting = self.client.compaction.limit.as_ref()?;
        let window = "Its setting counts back from a model's window, so it needs all models in use to have the same, known one.";
        setting
            .why_not_lower
            .as_deref()
            .or(setting.needs_window().then_some(window))
    }

    /// The size that a prompt is back at, once the agent has caught up after a compaction.
    pub fn restart(&self) -> Tokens {
        self.after + self.reread
    }
}

/// One that the logs show.
struct Compaction {
    /// When the last prompt before it was sent.
    at: Time,
    before: Tokens,
    by_hand: bool,
    /// The first prompt of its conversation.
    opening: Tokens,
    after: Tokens,
    /// How much the prompt grew before it and after it, if there are enough requests on both sides.
    growth: Option<(Tokens, Tokens)>,
}

struct Conversations<'a> {
    trace: &'a Trace,
    /// By request, the size of the first prompt of its conversation.
    openings: Vec<Tokens>,
    next: Vec<Option<RequestId>>,
}

impl<'a> Conversations<'a> {
    fn of(trace: &'a Trace) -> Conversations<'a> {
        let mut openings: Vec<Tokens> = Vec::with_capacity(trace.len());
        for request in &trace.requests {
            openings.push(request.parent.map_or(request.size, |it| openings[it]));
        }
        Conversations {
            trace,
            openings,
            next: trace.next(),
        }
    }

    fn compaction_before(&self, id: RequestId) -> Option<Compaction> {
        let requests = &self.trace.requests;
        let parent = requests[id].parent?;
        let after = requests[id].size;
        if !requests[id].compacted || after > requests[parent].size.times(MOST_KEPT) {
            return None;
        }
        let is_plain = |id: &RequestId| !requests[*id].compacted;
        let first = std::iter::successors(Some(parent), |&it| requests[it].parent)
            .take_while(is_plain)
            .nth(SPAN);
        let last = std::iter::successors(self.next[id], |&it| self.next[it])
            .take_while(is_plain)
            .nth(SPAN - 1);
        let growth = first.zip(last).map(|(first, last)| {
            let before = requests[parent].size - requests[first].size;
            (before, requests[last].size - after)
        });
        Some(Compaction {
            at: requests[parent].start,
            before: requests[parent].size,
            by_hand: requests[id].compacted_by_hand,
            opening: self.openings[id],
            after,
            growth,
        })
    }
}

fn limit_in_use(own: &Selection<'_>, compactions: &[Compaction]) -> Option<LimitInUse> {
    let mut automatic = compactions.iter().filter(|it| !it.by_hand);
    let (last, earlier) = automatic.next_back().zip(automatic.next_back())?;
    let requests = || own.requests().map(|(_, request)| request);
    let recent = requests().filter(|it| it.start >= earlier.at);
    let peak = recent.map(|request| request.size).max()?;
    if last.before.min(earlier.before) < peak.times(NEAR_A_LIMIT) {
        return None;
    }
    let larger = requests().filter(|it| it.size.times(NEAR_A_LIMIT) > peak);
    let day = larger.last().map(|it| it.start.local(&own.zone).date());
    Some(LimitInUse {
        peak,
        since: day.and_then(|day| day.tomorrow().ok()),
    })
}

/// How much more a prompt grew after a compaction than before it, on average.
fn extra_growth(compactions: &[Compaction]) -> Option<Tokens> {
    let growths = compactions.iter().filter_map(|it| it.growth);
    let before: Tokens = growths.clone().map(|(before, _)| before).sum();
    let after: Tokens = growths.clone().map(|(_, after)| after).sum();
    let count = growths.count();
    (count >= FEWEST_FOR_REREAD).then(|| (after - before).times(1.0 / count as f64))
}

/// The first prompt of the conversation that a typical request belongs to. Subagents open with less,
/// and seldom grow long, so they count only where there is nothing else.
fn usual_opening(own: &Selection<'_>, conversations: &Conversations<'_>) -> Tokens {
    let of_agent = |agent: Agent| {
        let requests = own
            .requests()
            .filter(|(_, request)| own.trace.thread(request).agent == agent);
        let weighed = |id| {
            (
                conversations.openings[id],
                own.trace.weight(id).unwrap_or(1.0),
            )
        };
        weighted_median(requests.map(|(id, _)| weighed(id)).collect())
    };
    of_agent(Agent::Main)
        .or_else(|| of_agent(Agent::Subagent))
        .unwrap_or_default()
}

/// The lifetime that most prompt tokens were cached for.
fn usual_lifetime(own: &Selection<'_>) -> Option<Duration> {
    let rules = own.catalog.rules_by_route(&own.trace.routes);
    let mut tokens: BTreeMap<Duration, Tokens> = BTreeMap::new();
    for (_, request) in own.requests() {
        let lifetime = rules[request.route].lifetime(request.markers.ttl());
        *tokens.entry(lifetime).or_default() += request.size;
    }
    let (usual, _) = tokens.into_iter().max_by_key(|&(_, tokens)| tokens)?;
    (usual != Duration::FOREVER).then_some(usual)
}

pub(super) fn median(sizes: impl Iterator<Item = Tokens>) -> Option<Tokens> {
    weighted_median(sizes.map(|size| (size, 1.0)).collect())
}

/// Of two middle values it is the larger, which promises the smaller saving.
fn weighted_median(mut sizes: Vec<(Tokens, f64)>) -> Option<Tokens> {
    sizes.sort_unstable_by_key(|&(size, _)| size);
    let mut left = sizes.iter().map(|&(_, weight)| weight).sum::<f64>() / 2.0;
    sizes.into_iter().find_map(|(size, weight)| {
        left -= weight;
        (left < 0.0).then_some(size)
    })
}
