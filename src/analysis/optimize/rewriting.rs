//! The ways of shortening a history that the search tries.

use crate::analysis::context::Reduction;
use crate::units::{Duration, Tokens};

/// Highest first, so that a tie goes to the limit that removes least.
const LIMITS: [u64; 12] = [
    600_000, 400_000, 300_000, 200_000, 150_000, 125_000, 100_000, 80_000, 65_000, 50_000, 40_000,
    30_000,
];
const LIMITS_AFTER_PAUSE: [u64; 3] = [100_000, 50_000, 25_000];
const RESULTS_KEPT: [u64; 2] = [40_000, 10_000];
/// Pruning a warm prompt breaks its cache, so it is done only where it frees this much.
const WORTH_A_BREAK: Tokens = Tokens(20_000);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rewriting {
    /// A larger prompt is compacted.
    pub limit: Option<Tokens>,
    /// After a longer pause, a larger prompt is compacted.
    after_pause: Option<(Duration, Tokens)>,
    /// How much of the newest tool results stays, and the pause that pruning waits for.
    prune: Option<(Tokens, Option<Duration>)>,
}

impl Rewriting {
    /// This with no limit, and with each.
    pub fn with_limits(self) -> Vec<Rewriting> {
        let limits = LIMITS.map(|limit| Some(Tokens(limit)));
        let all = [None].into_iter().chain(limits);
        all.map(|limit| Rewriting { limit, ..self }).collect()
    }

    /// This, and this with a compaction after each of `pauses`, when the cache is cold anyway.
    pub fn with_pauses(self, pauses: &[Duration]) -> Vec<Rewriting> {
        let mut all = vec![self];
        for &pause in pauses {
            all.extend(LIMITS_AFTER_PAUSE.map(|limit| Rewriting {
                after_pause: Some((pause, Tokens(limit))),
                ..self
            }));
        }
        all
    }

    /// This, and this with pruning after each of `pauses` or at any turn.
    pub fn with_pruning(self, pauses: &[Duration]) -> Vec<Rewriting> {
        let mut all = vec![self];
        for pause in pauses.iter().copied().map(Some).chain([None]) {
            all.extend(RESULTS_KEPT.map(|kept| Rewriting {
                prune: Some((Tokens(kept), pause)),
                ..self
            }));
        }
        all
    }

    /// This with its pruning alone, and its compactions.
    pub fn split_off_compactions(self) -> (Rewriting, Vec<Reduction>) {
        let limit = self.limit.map(|over| (None, over));
        let after_pause = self.after_pause.map(|(pause, over)| (Some(pause), over));
        let compactions = limit.into_iter().chain(after_pause);
        let pruning = Rewriting {
            prune: self.prune,
            ..Rewriting::default()
        };
        (
            pruning,
            Vec::from_iter(compactions.map(|(idle, over)| Reduction::Compact { over, idle })),
        )
    }

    /// The bodies of its `rewrite` rules.
    pub fn rules(&self) -> Vec<String> {
        let compact =
            |over: Tokens| format!("do = \"compact\"\nover = {}\ncall = \"fork\"", over.0);
        let prune = self.prune.map(|(kept, pause)| {
            let when = match pause {
                Some(pause) => format!("idle = \"{pause}\""),
                None => format!("min_gain = {}", WORTH_A_BREAK.0),
            };
            format!("do = \"prune\"\nkeep = {}\n{when}", kept.0)
        });
        let after_pause = self
            .after_pause
            .map(|(pause, over)| format!("{}\nidle = \"{pause}\"", compact(over)));
        let rules = [prune, self.limit.map(compact), after_pause];
        rules.into_iter().flatten().collect()
    }

    /// What to change, in plain words.
    pub fn steps(&self) -> Vec<String> {
        let prune = self.prune.map(|(kept, pause)| {
            let when = match pause {
                Some(pause) => format!("After a pause of over {pause}"),
                None => format!("At a turn where it frees {WORTH_A_BREAK} tokens"),
            };
            format!("{when}, clear all tool results but the newest {kept} tokens.")
        });
        let limit = self
            .limit
            .map(|over| format!("Compact the history when the prompt passes {over} tokens."));
        let after_pause = self.after_pause.map(|(pause, over)| {
            format!("After a pause of over {pause}, compact a prompt of over {over} tokens.")
        });
        [prune, limit, after_pause].into_iter().flatten().collect()
    }
}
