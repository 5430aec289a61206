//! The numbers of a trace's requests, threads and routes. Each indexes any list that has an item
//! for every one of its kind, such as a ledger's rows.

use std::ops::{Index, IndexMut};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub u32);

        impl $name {

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        id!(@index $name, Vec<T>);
        id!(@index $name, [T]);
    };
    (@index $name:ident, $list:ty) => {
        impl<T> Index<$name> for $list {
            type Output = T;
            fn index(&self, id: $name) -> &T {
                &self[id.index()]
            }
        }

        impl<T> IndexMut<$name> for $list {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.index()]
            }
        }
    };
}

id!(
    /// Requests are numbered in the order of their start.
    RequestId
);
id!(ThreadId);
id!(RouteId);

impl RequestId {
    pub fn new(index: usize) -> RequestId {
        RequestId(index as u32)
    }
}

impl ThreadId {
    pub fn new(index: usize) -> ThreadId {
        ThreadId(index as u32)
    }
}
