//! What a planner remembers of each conversation, within a fixed amount of memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::piece::Piece;
use crate::strategy::assemble::Snapshots;
use crate::trace::Name;

/// Beyond this, the conversations that have been quiet longest are forgotten.
const MOST_BYTES: usize = 128 << 20;
/// About what a conversation or a piece takes beside its text.
const OVERHEAD: usize = 256;

/// A hash of a history up to the end of some block.
pub type Anchor = u128;

#[derive(Clone, Default)]
pub struct Conversation {
    pub snapshots: Snapshots<Arc<Piece>, Anchor>,
    /// What was sent with each turn. The application resends its history without it.
    pub additions: HashMap<Anchor, Vec<Arc<Piece>>>,
}

#[derive(Default)]
pub struct Memory(Mutex<Store>);

#[derive(Default)]
struct Store {
    /// Each conversation, with its size and the number of its last use.
    conversations: HashMap<u128, (Conversation, usize, u64)>,
    by_use: BTreeMap<u64, u128>,
    uses: u64,
    bytes: usize,
    /// The layers of the layer file that some request has had.
    seen: BTreeSet<Name>,
}

impl Memory {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn recall(&self, key: u128) -> Option<Conversation> {
        let store = self.store();
        store.conversations.get(&key).map(|it| it.0.clone())
    }

    pub fn keep(&self, key: u128, conversation: Conversation) {
        self.store().keep(key, conversation, MOST_BYTES);
    }

    /// Notes the layers of a request, and gives all that any request has had.
    pub fn with_seen(&self, names: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        let mut store = self.store();
        store.seen.extend(names);
        store.seen.clone()
    }
}

impl Store {
    fn keep(&mut self, key: u128, conversation: Conversation, most_bytes: usize) {
        self.forget(key);
        let added = conversation.additions.values().flatten();
        let pieces = conversation.snapshots.blocks().chain(added);
        let bytes = OVERHEAD + pieces.map(|it| OVERHEAD + it.text.len()).sum::<usize>();
        self.uses += 1;
        self.bytes += bytes;
        self.by_use.insert(self.uses, key);
        let entry = (conversation, bytes, self.uses);
        self.conversations.insert(key, entry);
        while self.bytes > most_bytes
            && let Some((_, &oldest)) = self.by_use.first_key_value()
        {
            self.forget(oldest);
        }
    }

    fn forget(&mut self, key: u128) {
        if let Some((_, bytes, last_use)) = self.conversations.remove(&key) {
            self.bytes -= bytes;
            self.by_use.remove(&last_use);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_conversation_that_has_been_quiet_longest_is_forgotten() {
        let mut store = Store::default();
        for key in [1, 2, 3, 1, 4] {
            store.keep(key, Conversation::default(), 3 * OVERHEAD);
        }
        let kept = BTreeSet::from_iter(store.conversations.keys().copied());
        assert_eq!((kept, store.bytes), ([1, 3, 4].into(), 3 * OVERHEAD));
    }
}
