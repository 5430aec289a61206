//! A list that only grows, and whose copies share what it held when they were made.

use std::ops::Index;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(super) struct SharedList<T> {
    shared: Arc<Vec<T>>,
    /// What was added while another copy had `shared` too.
    own: Vec<T>,
}

impl<T: Clone> SharedList<T> {
    pub fn new(items: Vec<T>) -> SharedList<T> {
        SharedList {
            shared: Arc::new(items),
            own: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.shared.len() + self.own.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.shared.iter().chain(&self.own)
    }

    /// The part that new items go to.
    pub fn end_mut(&mut self) -> &mut Vec<T> {
        if self.own.is_empty()
            && let Some(only) = Arc::get_mut(&mut self.shared)
        {
            return only;
        }
        &mut self.own
    }

    /// All items, which are then shared no longer.
    pub fn all_mut(&mut self) -> &mut [T] {
        let all = Arc::make_mut(&mut self.shared);
        all.append(&mut self.own);
        all
    }
}

impl<T> Index<usize> for SharedList<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        match self.shared.get(index) {
            Some(item) => item,
            None => &self.own[index - self.shared.len()],
        }
    }
}
