//! The latest request to have passed through each place of the conversations.
//!
//! A request passes through all the places before its end. Noting it at each would make a long
//! conversation quadratic, so it is noted once for each branch that it follows. At a fork, only
//! the side with most of the ends goes on with the branch, so a request follows O(log n) of them.

use super::conversations::Conversations;

#[derive(Clone, Copy)]
pub(super) struct EarlierRequest {
    pub index: usize,
    pub messages: usize,
}

pub(super) struct Visits {
    /// By place, its index into `branches`.
    branch_of: Vec<usize>,
    branches: Vec<Branch>,
}

struct Branch {
    /// The place that it forks from.
    before: Option<usize>,
    /// Requests, each with the number of messages after which it left the branch. A later one
    /// replaces those that went no further, so the numbers fall.
    requests: Vec<(usize, EarlierRequest)>,
}

impl Visits {
    /// `ends` are the [branch counts](Conversations::branch_counts).
    pub fn new(conversations: &Conversations, ends: &[usize]) -> Visits {
        let mut branch_of: Vec<usize> = Vec::with_capacity(ends.len());
        let mut branches = Vec::new();
        for (place, &own) in conversations.places.iter().zip(ends) {
            let branch = match place.before {
                Some(before) if 2 * own.max(1) > ends[before] => branch_of[before],
                before => {
                    let requests = Vec::new();
                    branches.push(Branch { before, requests });
                    branches.len() - 1
                }
            };
            branch_of.push(branch);
        }
        Visits {
            branch_of,
            branches,
        }
    }

    /// Notes a request. Returns the most messages that an earlier one shares, and the latest such.
    pub fn add(
        &mut self,
        mut at: Option<usize>,
        request: EarlierRequest,
        conversations: &Conversations,
    ) -> Option<(usize, EarlierRequest)> {
        let mut found = None;
        while let Some(place) = at {
            let messages = conversations.places[place].messages;
            let Branch { before, requests } = &mut self.branches[self.branch_of[place]];
            if let (None, Some(&(furthest, _))) = (found, requests.first()) {
                let shared = furthest.min(messages);
                let as_far = requests.partition_point(|&(left, _)| left >= shared);
                found = Some((shared, requests[as_far - 1].1));
            }
            requests.truncate(requests.partition_point(|&(left, _)| left > messages));
            requests.push((messages, request));
            at = *before;
        }
        found
    }
}
