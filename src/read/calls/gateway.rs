//! What the logs of a gateway or a cloud have in common: they see every call, but may keep neither
//! its session nor its whole prompt.

use serde_json::Value;

use super::{Call, Calls, Event};
use crate::read::body::RawBody;
use crate::read::json::{Keys, ParseError};
use crate::read::{Log, Record};
use crate::warning::{Warning, WarningKind};

/// For each thing that a producer can lose, the sentence that says so and names the remedy. None
/// names a file or a count, so that a thousand files give one warning.
pub(super) struct Losses {
    pub session: &'static str,
    pub split: &'static str,
}

/// What a log holds of a call beside its counts.
pub(super) struct Kept<'a> {
    /// The request's body, or what is left of it.
    pub body: &'a str,
    pub is_whole: bool,
    /// Whether the usage divides the writes by TTL.
    pub split: bool,
}

impl Calls<'_> {
    pub(super) fn add_not_recorded(&mut self, sentence: &'static str) {
        self.events
            .push(Event::Note(WarningKind::NotRecorded, sentence.into()));
    }

    /// Notes a call that was billed, but is no prompt and reply. `kind` is one word for it.
    pub(super) fn add_left_out(&mut self, kind: &str) -> Result<(), ParseError> {
        let sentence = format!(
            "the billed total is a lower bound: {kind:.80} calls were billed, but only chat calls that succeeded are counted"
        );
        self.events
            .push(Event::Note(WarningKind::LowerBound, sentence.into()));
        Ok(())
    }

    /// Adds a call with its prompt if that was kept, and else with its counts alone.
    pub(super) fn add_kept(
        &mut self,
        call: Call<'_>,
        kept: Kept<'_>,
        losses: &Losses,
    ) -> Result<(), ParseError> {
        let has_prompt = kept.is_whole && is_chat(kept.body);
        let request = serde_json::from_str::<RawBody<'_>>(kept.body);
        let is_turn = request.as_ref().is_ok_and(ends_with_person);
        let place = self.events.len();
        if has_prompt {
            let request = request.map_err(|bad| super::within("request")(bad.into()))?;
            let mut request = request.into_sent();
            // The body names an alias, or nothing.
            request.model = None;
            self.add(Call { request, ..call })?;
        } else {
            self.add_with(call, |_| Ok(None))?;
        }
        let Some(Event::Call(record)) = self.events.get_mut(place) else {
            return Ok(());
        };
        record.turn = is_turn;
        // Markers of one TTL show it as well as a split does.
        let is_ttl_known = kept.split || (has_prompt && !kept.body.contains("\"1h\""));
        if !is_ttl_known && may_hide_long_writes(record) {
            record
                .bill
                .iter_mut()
                .for_each(|bill| bill.lost_split = true);
            self.add_not_recorded(losses.split);
        }
        Ok(())
    }
}

/// Whether the last message is a person's and no tool's result, which shows even in a cut body.
fn ends_with_person(request: &RawBody<'_>) -> bool {
    let messages = request.messages.as_ref().or(request.input.as_ref());
    let last = messages.and_then(|messages| messages.raw().last()?.parse::<Value>().ok());
    last.is_some_and(|last| {
        let is_result =
            |part: &Value| part["type"] == "tool_result" || part["toolResult"].is_object();
        let mut parts = last["content"].as_array().into_iter().flatten();
        last.is_string() || (last["role"] == "user" && !parts.any(is_result))
    })
}

/// Only Claude's own usage always has a split, so only there has a producer lost one.
fn may_hide_long_writes(record: &Record) -> bool {
    let mut models = record.answered.iter().chain([&record.model]);
    let bill = record.bill.as_ref();
    bill.is_some_and(|bill| !bill.usage.write_short.is_zero())
        && models.any(|model| model.contains("claude"))
}

pub(super) fn finish(mut log: Log, losses: &Losses) -> Log {
    if log.records.iter().any(|it| it.thread.session.is_empty()) {
        log.warn(Warning::new(WarningKind::NotRecorded, losses.session));
    }
    Log {
        is_observed: true,
        ..log
    }
}

pub(super) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

/// Whether a request's body holds messages, unlike one for a text completion or an embedding.
pub(super) fn is_chat(body: &str) -> bool {
    let keys = Keys::of(body.as_bytes());
    ["messages", "input", "contents"]
        .iter()
        .any(|key| keys.has(key))
}
