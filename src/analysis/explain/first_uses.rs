//! Cold misses on a head that only an earlier shard had sent.
//!
//! A cold miss loses what had been sent before, however long ago. A shard cannot see that far, so
//! it notes what each first use of a head would have lost, and merging adds that where it applies.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::advice::Loss;
use super::context::ExplainContext;
use super::{Cause, Miss};
use crate::analysis::Selection;
use crate::merge::Merge;
use crate::trace::Request;

/// A model and a head, by what names them in every shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Head(u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct FirstUses {
    sent: BTreeSet<Head>,
    /// What is lost if an earlier shard has sent the head.
    open: BTreeMap<Head, Loss>,
    pub lost: Loss,
}

impl FirstUses {
    pub fn of(
        selection: &Selection<'_>,
        context: &ExplainContext<'_>,
        misses: &[Miss],
    ) -> FirstUses {
        let mut uses = FirstUses::default();
        let trace = selection.trace;
        if !trace.is_shard() {
            return uses;
        }
        let shared = trace.shared_heads();
        let mut names = HashMap::default();
        let mut head_of = |request: &Request| {
            let key = shared.get(&(request.route, request.prompt.head))?;
            Some(
                *names
                    .entry(key)
                    .or_insert_with(|| Head(trace.head_name(request))),
            )
        };
        let own = trace.requests.iter().filter(|request| !request.is_guest());
        uses.sent = own
            .filter_map(&mut head_of)
            .collect::<HashSet<_>>()
            .into_iter()
            .collect();
        for miss in misses
            .iter()
            .filter(|miss| miss.finding.cause == Cause::Cold)
        {
            let request = context.request(miss.request);
            let Some(head) = head_of(request) else {
                continue;
            };
            let readable = context.readable(miss.request, trace.chains.length(request.prompt.head));
            let lost = readable.min(context.cached(miss.request)) - context.paid(miss.request).read;
            if lost > miss.finding.lost_tokens {
                let usd = context.excess(miss.request, &miss.finding.clone().losing(lost));
                let more = Loss {
                    count: 0,
                    usd: usd - miss.usd,
                    tokens: lost - miss.finding.lost_tokens,
                };
                uses.open.entry(head).or_default().merge(more);
            }
        }
        uses
    }
}

impl Merge for FirstUses {
    fn merge(&mut self, later: FirstUses) {
        self.lost.merge(later.lost);
        for (head, loss) in later.open {
            if self.sent.contains(&head) {
                self.lost.merge(loss);
            } else {
                self.open.insert(head, loss);
            }
        }
        self.sent.merge(later.sent);
    }
}
