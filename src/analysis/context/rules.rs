//! A way to carry less, as the `[[rewrite]]` rules of a strategy file.
//!
//! Every price comes from replaying that text, so `compare` gives the same figure for the same file.

use std::fmt::Write;

use super::{ClientModel, CompactionModel};
use crate::units::{Duration, Tokens};

/// OpenCode's pruning keeps this much of the newest results, and acts only if it frees half as much.
const RESULTS_KEPT: Tokens = Tokens(40_000);
const LEAST_PRUNED: Tokens = Tokens(20_000);
/// A limit under this multiple of the size after a compaction leaves the agent no room to work.
const LEAST_ROOM: f64 = 1.5;

/// A way to carry less. Each acts only on a prompt of more than `over` tokens and, with `idle`, only
/// after a longer pause than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Compact {
        over: Tokens,
        idle: Option<Duration>,
    },
    /// A fresh start, in which it takes as many tokens to brief the agent as a compaction leaves.
    Clear {
        over: Tokens,
        idle: Option<Duration>,
    },
    /// Old tool results give way to placeholders.
    Prune {
        over: Tokens,
        idle: Option<Duration>,
    },
}

impl CompactionModel {
    /// The rules for every client. The text is empty where they could change nothing.
    pub fn rules(&self, reduction: Reduction) -> String {
        let rules = self.clients.iter().filter_map(|it| it.rule(reduction));
        rules.collect()
    }
}

impl ClientModel {
    /// The lowest limit that leaves room to work.
    pub fn lowest_limit(&self) -> Tokens {
        self.restart().times(LEAST_ROOM)
    }

    /// The rule for this client, unless no prompt is so large or the limit is too low to work under.
    pub fn rule(&self, reduction: Reduction) -> Option<String> {
        let (Reduction::Compact { over, .. }
        | Reduction::Clear { over, .. }
        | Reduction::Prune { over, .. }) = reduction;
        let has_room = over >= self.lowest_limit() || matches!(reduction, Reduction::Prune { .. });
        (has_room && over < self.largest_prompt).then(|| self.rule_with(reduction, self.reread))
    }

    /// The rule, if the agent were to read `reread` tokens again each time.
    pub fn rule_with(&self, reduction: Reduction, reread: Tokens) -> String {
        let number = |tokens: Tokens| tokens.0.to_string();
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let (action, over, idle) = match reduction {
            Reduction::Compact { over, idle } => ("compact", over, idle),
            Reduction::Clear { over, idle } => ("clear", over, idle),
            Reduction::Prune { over, idle } => ("prune", over, idle),
        };
        let mut keys = vec![("do", quoted(action))];
        if !self.is_alone {
            keys.push(("client", quoted(&self.name)));
        }
        keys.push(("over", number(over)));
        keys.extend(idle.map(|idle| ("idle", quoted(&idle.to_string()))));
        match reduction {
            Reduction::Compact { .. } => {
                keys.push(("after", number(self.after)));
                keys.push(("summary", number(self.summary)));
                if self.client.compaction.forks {
                    keys.push(("call", quoted("fork")));
                }
            }
            Reduction::Clear { .. } => keys.push(("after", number(self.after))),
            Reduction::Prune { .. } => {
                keys.push(("keep", number(RESULTS_KEPT)));
                keys.push(("min_gain", number(LEAST_PRUNED)));
            }
        }
        keys.push(("reread", number(reread)));
        let mut text = "\n[[rewrite]]\n".to_owned();
        for (key, value) in keys {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{key} = {value}");
        }
        text
    }
}

/// A whole strategy file with these rules.
pub(super) fn file_with(rules: &str) -> String {
    format!("version = 1\n{rules}")
}
