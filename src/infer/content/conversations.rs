//! The messages of all requests as trees, in which requests that begin alike share a path.

use foldhash::{HashMap, HashSet};

use super::blocks::key_of;
use crate::read::{ContentStore, List};
use crate::trace::{Boundary, Content, Kind, ThreadId};

/// A conversation up to the end of some message.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub before: Option<usize>,
    /// A hash of the message that it ends in.
    key: u128,
    pub messages: usize,
    /// Whether a person has the last word, system messages aside.
    pub turn: bool,
    /// A hash of the last message that a person wrote.
    human: Option<u128>,
    compaction: Option<Compaction>,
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
pub(super) struct Conversations {
    /// A place comes after the one that it extends.
    pub places: Vec<Place>,
    after: HashMap<(ThreadId, Option<usize>, u128), usize>,
    ends: HashMap<(ThreadId, List), Option<usize>>,
    /// The latest request to end in each two messages.
    pub endings: HashMap<(ThreadId, [u128; 2]), usize>,
    /// The latest request in which each message was the last that a person wrote.
    answering: HashMap<(ThreadId, u128), usize>,
    compactions: HashSet<(ThreadId, u128)>,
}

impl Conversations {
    /// The place where a list of messages ends, or `None` if it is empty.
    pub fn end_of(&mut self, thread: ThreadId, list: List, store: &ContentStore) -> Option<usize> {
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
                    });
                    self.places.len() - 1
                }));
            }
            self.ends.insert((thread, list), end);
        }
        end
    }

    /// Notes a request. If it is the first to hold some compaction item, returns the request whose
    /// history the item replaced.
    pub fn compacted(
        &mut self,
        thread: ThreadId,
        end: Option<usize>,
        index: usize,
    ) -> Option<usize> {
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

    /// The places before `end`, from the nearest back.
    pub fn before(&self, end: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.places[end].before, |&at| self.places[at].before)
    }

    /// For each place, in how many ways the messages go on to an end from there.
    pub fn branch_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.places.len()];
        for (at, place) in self.places.iter().enumerate().rev() {
            if let Some(before) = place.before {
                counts[before] += counts[at].max(1);
            }
        }
        counts
    }

    /// Each message with the one before it, from `end` back.
    pub fn pairs(&self, end: Option<usize>) -> impl Iterator<Item = [u128; 2]> {
        let place = |at: Option<usize>| at.map(|at| &self.places[at]);
        let places = std::iter::successors(place(end), move |later| place(later.before));
        places.filter_map(move |later| Some([place(later.before)?.key, later.key]))
    }

    /// The requests whose last two messages these go on from, whatever became of the earlier ones:
    /// a window may have slid, or a summary taken their place.
    pub fn overlapped(&self, thread: ThreadId, end: Option<usize>) -> impl Iterator<Item = usize> {
        self.pairs(end)
            .skip(1)
            .filter_map(move |pair| self.endings.get(&(thread, pair)).copied())
    }
}
