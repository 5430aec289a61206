//! Which request each body continues, judged by its messages alone: a changed system prompt or tool
//! list breaks the cache, not the conversation.

use foldhash::{HashMap, HashSet};

use super::blocks::key_of;
use crate::read::{Body, ContentStore, List};
use crate::trace::{
    Agent, Boundary, Content, Kind, Name, Numbering, RequestId, Thread, ThreadId, Trace,
};

#[derive(Clone, Copy)]
struct EarlierRequest {
    index: usize,
    messages: usize,
}

/// A conversation up to the end of some message.
#[derive(Clone, Copy)]
struct Place {
    before: Option<usize>,
    /// A hash of the message that it ends in.
    key: u128,
    messages: usize,
    /// Whether a person has the last word, system messages aside.
    turn: bool,
    /// A hash of the last message that a person wrote.
    human: Option<u128>,
    compaction: Option<Compaction>,
    /// The latest request whose messages began in this way.
    latest: Option<EarlierRequest>,
}

/// An item that stands for a compacted history.
#[derive(Clone, Copy)]
struct Compaction {
    key: u128,
    /// Clients keep the person's messages before the item, and the last of them shows which
    /// conversation was compacted.
    after_human: Option<u128>,
}

/// The messages of all requests, as a tree for each thread that the log names.
#[derive(Default)]
struct Conversations {
    places: Vec<Place>,
    after: HashMap<(ThreadId, Option<usize>, u128), usize>,
    ends: HashMap<(ThreadId, List), Option<usize>>,
    /// The latest request to end in each two messages.
    endings: HashMap<(ThreadId, [u128; 2]), usize>,
    /// The latest request in which each message was the last that a person wrote.
    answering: HashMap<(ThreadId, u128), usize>,
    compactions: HashSet<(ThreadId, u128)>,
}

impl Conversations {
    fn end_of(&mut self, thread: ThreadId, list: List, store: &ContentStore) -> Option<usize> {
        let (known, items) =
            store.items_after(list, |list| self.ends.contains_key(&(thread, list)));
        let mut end = self.ends.get(&(thread, known)).copied().flatten();
        for (list, parts) in items {
            for message in parts.chunk_by(|_, next| next.fragment.opens != Boundary::Message) {
                let before = end.map(|end| self.places[end]);
                let turn = match message[0].fragment.kind {
                    Kind::System | Kind::Other => before.is_none_or(|before| before.turn),
                    kind => kind == Kind::Human,
                };
                let key = key_of(message);
                let mut human = before.and_then(|before| before.human);
                let mut compaction = before.and_then(|before| before.compaction);
                if message[0].fragment.content.label.as_deref() == Some(Content::COMPACTION) {
                    compaction = Some(Compaction {
                        key,
                        after_human: human,
                    });
                } else if message[0].fragment.kind == Kind::Human {
                    human = Some(key);
                }
                end = Some(*self.after.entry((thread, end, key)).or_insert_with(|| {
                    let messages = before.map_or(0, |before| before.messages) + 1;
                    self.places.push(Place {
                        before: end,
                        key,
                        messages,
                        turn,
                        human,
                        compaction,
                        latest: None,
                    });
                    self.places.len() - 1
                }));
            }
            self.ends.insert((thread, list), end);
        }
        end
    }

    /// Notes a request. Returns the most messages that an earlier one shares, and the latest such.
    fn visit(
        &mut self,
        mut at: Option<usize>,
        request: EarlierRequest,
    ) -> Option<(usize, EarlierRequest)> {
        let mut found = None;
        while let Some(place) = at.map(|at| &mut self.places[at]) {
            found = found.or(place
                .latest
                .replace(request)
                .map(|earlier| (place.messages, earlier)));
            at = place.before;
        }
        found
    }

    /// Notes a request. If it is the first to hold some compaction item, returns the request whose
    /// history the item replaced.
    fn compacted(&mut self, thread: ThreadId, end: Option<usize>, index: usize) -> Option<usize> {
        let Place {
            human, compaction, ..
        } = self.places[end?];
        let new = compaction.filter(|item| self.compactions.insert((thread, item.key)));
        let replaced =
            new.and_then(|item| self.answering.get(&(thread, item.after_human?)).copied());
        self.answering
            .extend(human.map(|key| ((thread, key), index)));
        replaced
    }

    /// Each message with the one before it, from `end` back.
    fn pairs(&self, end: Option<usize>) -> impl Iterator<Item = [u128; 2]> {
        let place = |at: Option<usize>| at.map(|at| &self.places[at]);
        let places = std::iter::successors(place(end), move |later| place(later.before));
        places.filter_map(move |later| Some([place(later.before)?.key, later.key]))
    }

    /// The requests whose last two messages these go on from, whatever became of the earlier ones:
    /// a window may have slid, or a summary taken their place.
    fn overlapped(&self, thread: ThreadId, end: Option<usize>) -> impl Iterator<Item = usize> {
        self.pairs(end)
            .skip(1)
            .filter_map(move |pair| self.endings.get(&(thread, pair)).copied())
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
    for &(index, ref body) in bodies {
        let logged = trace.requests[index].thread;
        let has_session = !trace.threads[logged].session.is_empty();
        let end = conversations.end_of(logged, body.messages.unwrap_or_default(), store);
        let (messages, turn) = end
            .map(|end| conversations.places[end])
            .map_or((0, true), |end| (end.messages, end.turn));
        // What follows a stored conversation, such as "yes", says nothing of which one that is.
        let whole_end = if body.extends_parent { None } else { end };
        let found = conversations.visit(whole_end, EarlierRequest { index, messages });
        let is_latest = |&other: &usize| latest.get(&trace.requests[other].thread) == Some(&other);
        let same_conversation = found.filter(|&(shared, earlier)| {
            // Longer, but with something changed on the way: an edit, not another conversation.
            let is_edit = is_latest(&earlier.index) && messages > earlier.messages;
            has_session || shared == earlier.messages || is_edit
        });
        let mut same_conversation = same_conversation.map(|(_, earlier)| earlier.index);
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

        let is_repeat = found.is_some_and(|(shared, _)| shared == messages);
        let start = trace.requests[index].start;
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
