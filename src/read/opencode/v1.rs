//! The messages of OpenCode 1. Each has an `info` and a list of parts, and a reply may be several calls.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Counts, Event, Reader, Step, Times, UNCOUNTED_REPLIES};
use crate::read::json::Text;
use crate::read::raw::Raw;
use crate::read::{drift, stated, tool_calls};

#[derive(Deserialize)]
#[serde(expecting = "a message")]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    pub info: Info<'a>,
    pub parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
pub(super) struct Info<'a> {
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    role: Text<'a>,
    time: Option<Times>,
    #[serde(rename = "modelID")]
    model: Option<Text<'a>>,
    #[serde(rename = "providerID")]
    provider: Option<Text<'a>>,
    tokens: Option<Counts>,
    cost: Option<Raw<'a>>,
    finish: Option<Text<'a>>,
    /// `true` on the reply that replaces the history.
    summary: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Part<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    time: Option<Times>,
    tokens: Option<Counts>,
    cost: Option<Raw<'a>>,
    tool: Option<Raw<'a>>,
    state: Option<ToolState<'a>>,
}

#[derive(Deserialize)]
struct ToolState<'a> {
    time: Option<Times>,
    #[serde(borrow)]
    output: Option<Raw<'a>>,
}

impl Reader {
    pub(super) fn add_v1(&mut self, message: Message<'_>, mut take: impl FnMut(Event)) {
        let info = message.info;
        if &*info.role != "assistant" {
            self.turn = true;
            return;
        }
        let created = info.time.and_then(|time| time.created);
        self.use_model(
            info.model.as_deref().unwrap_or_default(),
            info.provider.as_deref(),
        );
        if !self.begin_reply(created, &mut take) {
            return;
        }
        // Reasoning had moved out of `output` by version 1.4.
        let version = drift::version_numbers(self.version.as_deref().unwrap_or_default());
        let reasoning_is_apart = version.ge([1, 4]);
        for (number, step) in steps(&info, &message.parts.unwrap_or_default())
            .into_iter()
            .enumerate()
        {
            let id = info.id.as_deref().map(|id| match number {
                0 => id.into(),
                _ => format!("{id}#{number}").into(),
            });
            match self.call(
                id,
                Step {
                    start: step.start.or(created),
                    ..step
                },
                reasoning_is_apart,
            ) {
                Some(call) => take(call),
                None if info.finish.is_some() => take(Event::Unlogged(UNCOUNTED_REPLIES)),
                None => {}
            }
        }
        self.compacted |= info.summary.is_some_and(|summary| summary.get() == "true");
    }
}

/// A message's calls. There is one as a rule; with several, the message has only the last one's counts.
fn steps(info: &Info<'_>, parts: &[Part<'_>]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut step = Step::default();
    let mut tools_done = None;
    for part in parts {
        let tool = part.state.as_ref().and_then(|state| state.time);
        let time = part.time.or(tool).unwrap_or_default();
        step.first_token = step.first_token.or(time.start);
        tools_done = tools_done.max(time.end);
        let output = part.state.as_ref().and_then(|state| state.output);
        step.tool_results
            .extend(tool_calls::result(part.tool, output));
        if let ("step-finish", Some(counts)) = (&*part.r#type, part.tokens) {
            steps.push(Step {
                counts,
                usd: stated::dollars_in(part.cost),
                ..step
            });
            step = Step {
                start: tools_done,
                ..Step::default()
            };
        }
    }
    if steps.len() > 1 {
        return steps;
    }
    let only = steps.pop().unwrap_or(step);
    let usd = stated::dollars_in(info.cost).or(only.usd);
    vec![Step {
        counts: info.tokens.unwrap_or(only.counts),
        usd,
        ..only
    }]
}
