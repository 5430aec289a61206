//! Which request each body continues, judged by its messages alone: a changed system prompt or tool
//! list breaks the cache, not the conversation.

use foldhash::HashMap;

use super::conversations::Conversations;
use super::visits::{EarlierRequest, Visits};
use crate::read::{Body, ContentStore, Prompt, Record};
use crate::trace::{Agent, Name, Numbering, RequestId, Thread, ThreadId, Trace};
use crate::units::{Duration, Time};

/// The messages that one turn adds: a reply, and the answer to it.
const TURN: usize = 2;
/// An opening message that comes again after longer than this is no retry, but a new conversation.
const LONGEST_RETRY: Duration = Duration::from_mins(60);

/// Moves a call before the one that holds its reply, where hosts' clocks have put it just after.
///
/// For example, a call with five messages is stamped 10:00:01, and one with the first three of them
/// 10:00:03. No call had ended in those three before, so the second is no retry: it came first.
/// `threads` has a number for each record's thread.
pub(in crate::infer) fn correct_clocks(
    records: &mut [&mut Record],
    threads: &[u32],
    store: &ContentStore,
) {
    let mut conversations = Conversations::default();
    let with_messages = records.iter().enumerate().filter_map(|(index, record)| {
        let Prompt::Body(body) = &record.prompt else {
            return None;
        };
        if body.extends_parent {
            return None;
        }
        let end = conversations.end_of(ThreadId(threads[index]), body.messages?, store)?;
        Some((record.start?, index, end))
    });
    let mut calls: Vec<(Time, usize, usize)> = with_messages.collect();
    calls.sort_unstable();
    let places = &conversations.places;
    // For each place, the start and the length of the first call that went beyond it.
    let mut passed_by: Vec<Option<(Time, usize)>> = vec![None; places.len()];
    let mut has_ended = vec![false; places.len()];
    for (start, index, end) in calls {
        let messages = places[end].messages;
        if let Some((later_start, later_messages)) = passed_by[end]
            && !has_ended[end]
            && start - later_start <= Time::CLOCK_SKEW
        {
            // A millisecond for each message keeps several such calls in their order.
            let lead = (later_messages - messages) as i64;
            records[index].start = Some(Time::from_unix_millis(later_start.unix_millis() - lead));
        }
        has_ended[end] = true;
        for at in conversations.before(end) {
            if passed_by[at].is_some() {
                break;
            }
            passed_by[at] = Some((start, messages));
        }
    }
}

/// The requests without a session that no later one has continued yet, by the place where they end.
/// Twenty chats that open with "Hi" wait at one place, and each second request takes one of them.
#[derive(Default)]
struct Waiting(HashMap<usize, Vec<usize>>);

impl Waiting {
    /// Takes the request that one which ends at `end` adds to. Beyond one turn back, it must hold all
    /// the messages that are `shared` with any request, or else this one is an edit of that other.
    fn take(
        &mut self,
        end: usize,
        shared: usize,
        conversations: &Conversations,
        is_open: impl Fn(&usize) -> bool,
    ) -> Option<usize> {
        let least = shared.min(conversations.places[end].messages.saturating_sub(TURN));
        let mut places = conversations
            .before(end)
            .take_while(|&at| conversations.places[at].messages >= least);
        places.find_map(|at| {
            let requests = self.0.get_mut(&at)?;
            std::iter::from_fn(|| requests.pop()).find(&is_open)
        })
    }

    /// Whether no request has ever ended before `end`.
    fn is_opening(&self, end: usize, conversations: &Conversations) -> bool {
        conversations
            .before(end)
            .all(|at| !self.0.contains_key(&at))
    }
}

/// Sets the parent, thread and `turn` of each request. Returns, for each, whether it carries on its
/// parent's conversation, as opposed to merely coming after it in a named session.
pub(super) fn find(
    trace: &mut Trace,
    bodies: &[(usize, Box<Body>)],
    store: &ContentStore,
) -> Vec<bool> {
    let mut conversations = Conversations::default();
    let mut latest: HashMap<ThreadId, usize> = HashMap::default();
    let mut main_of: HashMap<Name, ThreadId> = HashMap::default();
    let mut openers: HashMap<Name, usize> = HashMap::default();
    let mut continues = Vec::with_capacity(bodies.len());
    let end_of = |(index, body): &(usize, Box<Body>)| {
        let messages = body.messages.unwrap_or_default();
        conversations.end_of(trace.requests[*index].thread, messages, store)
    };
    let ends: Vec<Option<usize>> = bodies.iter().map(end_of).collect();
    let branch_counts = conversations.branch_counts();
    let mut visits = Visits::new(&conversations, &branch_counts);
    let mut waiting = Waiting::default();
    for (&(index, ref body), end) in bodies.iter().zip(ends) {
        let start = trace.requests[index].start;
        let logged = trace.requests[index].thread;
        let has_session = !trace.threads[logged].session.is_empty();
        let (messages, turn) = end
            .map(|end| conversations.places[end])
            .map_or((0, true), |end| (end.messages, end.turn));
        // What follows a stored conversation, such as "yes", says nothing of which one that is.
        let whole_end = if body.extends_parent { None } else { end };
        let found = visits.add(
            whole_end,
            EarlierRequest { index, messages },
            &conversations,
        );
        let is_latest = |&other: &usize| latest.get(&trace.requests[other].thread) == Some(&other);
        let same_conversation = found.filter(|&(shared, earlier)| {
            // Longer, but with something changed on the way: an edit, not another conversation.
            let is_edit = is_latest(&earlier.index) && messages > earlier.messages;
            has_session || shared == earlier.messages || is_edit
        });
        let mut same_conversation = same_conversation.map(|(_, earlier)| earlier.index);
        let mut is_repeat = found.is_some_and(|(shared, _)| shared == messages);
        if let Some(end) = whole_end
            && !has_session
        {
            if let Some((shared, earlier)) = found {
                let is_late = start - trace.requests[earlier.index].start > LONGEST_RETRY;
                if let Some(extended) = waiting.take(end, shared, &conversations, is_latest) {
                    same_conversation = Some(extended);
                    is_repeat = false;
                } else if is_repeat
                    && (branch_counts[end] > 1 || is_late)
                    && waiting.is_opening(end, &conversations)
                {
                    same_conversation = None;
                }
            }
            waiting.0.entry(end).or_default().push(index);
        }
        if !has_session && !body.extends_parent {
            same_conversation =
                same_conversation.or_else(|| conversations.overlapped(logged, end).find(is_latest));
            let ending = conversations.pairs(end).next();
            conversations
                .endings
                .extend(ending.map(|pair| ((logged, pair), index)));
        }
        let linked = trace.requests[index].parent.map(RequestId::index);
        let compacted = conversations.compacted(logged, end, index);
        let continued = linked.or(compacted).or(same_conversation);
        let in_order = has_session || body.messages.is_none();
        let previous = if in_order {
            latest.get(&logged).copied()
        } else {
            None
        };
        let parent = continued.or(previous);
        // A client may rebuild its system prompt when it compacts, as at the start of a session.
        continues.push((continued.is_some() && compacted.is_none()) || body.messages.is_none());

        let thread = match parent {
            _ if has_session => logged,
            Some(parent) => trace.requests[parent].thread,
            None => {
                let id = Name::from(&*trace.requests[index].id);
                // An id that is a place in a file recurs where folders have files of one name.
                let session = match openers
                    .entry(id.clone())
                    .and_modify(|n| *n += 1)
                    .or_insert(1)
                {
                    1 => id,
                    number => format!("{id}#{number}").into(),
                };
                trace.threads.push(Thread {
                    session,
                    ..trace.threads[logged].clone()
                });
                ThreadId::new(trace.threads.len() - 1)
            }
        };
        name_agent(&mut trace.threads[thread], thread, &mut main_of);
        latest.insert(thread, index);
        if body.messages.is_none() {
            latest.insert(logged, index);
        }

        if let Some(parent) = continued
            && !is_repeat
        {
            // The request holds its parent's reply, so that reply had come by its start.
            let parent = &mut trace.requests[parent];
            parent.first_token = parent.first_token.min(start);
            parent.end = parent.end.min(start);
        }
        let request = &mut trace.requests[index];
        request.parent = parent.map(RequestId::new);
        request.thread = thread;
        request.compacted |= compacted.is_some();
        request.turn = turn;
    }
    drop_unused_threads(trace);
    continues
}

/// An application may call its agents anything: the first of a session is its main one.
fn name_agent(thread: &mut Thread, number: ThreadId, main_of: &mut HashMap<Name, ThreadId>) {
    let says_so = thread
        .branch
        .as_ref()
        .is_some_and(|name| name.to_lowercase().starts_with("sub"));
    let is_first = !says_so && *main_of.entry(thread.session.clone()).or_insert(number) == number;
    if thread.branch.is_some() && !is_first {
        thread.agent = Agent::Subagent;
    }
}

fn drop_unused_threads(trace: &mut Trace) {
    let mut used = Numbering::default();
    for request in &mut trace.requests {
        request.thread = ThreadId(used.of(request.thread));
    }
    trace.threads = used
        .into_values()
        .into_iter()
        .map(|old| trace.threads[old].clone())
        .collect();
}
