//! The messages of OpenCode 2. Each has a `type` and holds its own content, and a reply is one call.

use serde::Deserialize;

use super::{COMPACTIONS, Counts, Event, Reader, Step, Times, UNCOUNTED_REPLIES};
use crate::read::json::Text;
use crate::read::raw::Raw;
use crate::read::{stated, tool_calls};
use crate::trace::ToolResult;

#[derive(Deserialize)]
#[serde(expecting = "a message")]
pub(super) struct Message<'a> {
    /// The database has the id and the type in columns of their own.
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    pub r#type: Option<Text<'a>>,
    time: Option<Times>,
    model: Option<Model<'a>>,
    tokens: Option<Counts>,
    cost: Option<Raw<'a>>,
    finish: Option<Text<'a>>,
    status: Option<Text<'a>>,
    /// Parsed only in a reply, since other kinds may give it another shape.
    content: Option<Raw<'a>>,
}

/// A part of a reply. Only the call of a tool has these keys.
#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    name: Option<Raw<'a>>,
    state: Option<ToolState<'a>>,
}

#[derive(Deserialize)]
struct ToolState<'a> {
    #[serde(borrow)]
    content: Option<Raw<'a>>,
}

fn tool_results(content: Option<Raw<'_>>) -> Vec<ToolResult> {
    let parts = content.and_then(|Raw(json)| serde_json::from_slice::<Vec<Part<'_>>>(json).ok());
    let result = |part: Part<'_>| tool_calls::result(part.name, part.state?.content);
    parts.into_iter().flatten().filter_map(result).collect()
}

#[derive(Deserialize)]
struct Model<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    #[serde(rename = "providerID")]
    provider: Option<Text<'a>>,
}

impl Reader {
    pub(super) fn add_v2(&mut self, message: Message<'_>, mut take: impl FnMut(Event)) {
        let kind = message.r#type.as_deref().unwrap_or_default();
        if !matches!(kind, "assistant" | "compaction") {
            self.turn |= kind == "user";
            if message.tokens.is_some() {
                take(Event::UnreadUsage);
            }
            return;
        }
        let time = message.time.unwrap_or_default();
        // A compaction that failed names no model, and went to the conversation's.
        if let Some(model) = &message.model {
            self.use_model(&model.id, model.provider.as_deref());
        }
        if !self.begin_reply(time.created, &mut take) {
            return;
        }
        let step = Step {
            start: time.created,
            first_token: time.first_token,
            end: time.streamed,
            counts: message.tokens.unwrap_or_default(),
            usd: stated::dollars_in(message.cost),
            tool_results: tool_results(message.content),
        };
        let is_compaction = kind == "compaction" && message.status.as_deref() == Some("completed");
        match self.call(message.id.as_deref().map(Box::from), step, true) {
            Some(call) => take(call),
            None if is_compaction => take(Event::Unlogged(COMPACTIONS)),
            None if message.finish.is_some() => take(Event::Unlogged(UNCOUNTED_REPLIES)),
            None => {}
        }
        self.compacted |= is_compaction;
    }
}
