//! The positions that a breakpoint looks at for an entry.

use super::Rules;
use crate::trace::{Boundary, Chains, Kind, Prefix, Shape};

#[derive(Clone, Copy)]
pub(super) struct Window {
    len: usize,
    tool_runs: bool,
    messages_only: bool,
}

impl Window {
    pub const EVERY_BLOCK: Window = Window {
        len: usize::MAX,
        tool_runs: false,
        messages_only: false,
    };

    pub fn of(rules: &Rules) -> Window {
        // OpenAI counts the earlier message ends only; Anthropic counts the marker's own block too.
        let len = rules.lookback.saturating_add(usize::from(rules.implicit));
        Window {
            len,
            tool_runs: rules.tool_runs || rules.implicit,
            messages_only: rules.implicit,
        }
    }

    pub fn seen_from(
        self,
        marker: Prefix,
        looks_back: bool,
        chains: &Chains,
    ) -> impl Iterator<Item = Prefix> {
        self.from(marker, chains)
            .take(if looks_back { self.len } else { 1 })
    }

    /// Every position from a marker's own back to the start of the prompt.
    pub fn from(self, marker: Prefix, chains: &Chains) -> impl Iterator<Item = Prefix> {
        let mut later: Option<Shape> = None;
        let blocks = chains
            .shapes(marker)
            .filter(move |&(prefix, block)| prefix == marker || block.kind != Kind::Settings);
        blocks.filter_map(move |(prefix, block)| {
            later
                .replace(block)
                .is_none_or(|next| self.ends_position(block, next))
                .then_some(prefix)
        })
    }

    fn ends_position(self, block: Shape, next: Shape) -> bool {
        let in_run = self.tool_runs && matches!(block.kind, Kind::ToolUse | Kind::ToolResult);
        let continues = block.kind == next.kind && (in_run || next.opens == Boundary::Cut);
        let is_input =
            next.opens == Boundary::Message && matches!(block.kind, Kind::Human | Kind::ToolResult);
        !continues && (is_input || !self.messages_only)
    }
}
