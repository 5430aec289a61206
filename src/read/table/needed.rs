//! Which columns of a table its reader looks at, so that a cluster need not move the others.

use super::Columns;
use super::columns::{Field, Header, plain};

impl Columns {
    /// The places of the headers that are read, or that a warning would name.
    pub(crate) fn needed(&self, names: Vec<String>) -> Vec<usize> {
        let header = Header::new(names, self);
        let is_needed = |&place: &usize| {
            header.used().any(|used| used == place)
                || header.rivals.iter().any(|&(_, rival)| rival == place)
                || plain(&header.names[place]).contains("cache")
        };
        (0..header.names.len()).filter(is_needed).collect()
    }

    /// Whether one of these headers says how many requests a row sums.
    pub(crate) fn counts_requests(&self, names: Vec<String>) -> bool {
        Header::new(names, self).has(Field::Requests)
    }
}
