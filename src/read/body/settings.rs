//! The settings of a request that are part of its cache key.

use std::sync::Arc;

use serde_json::Value;

use super::RawBody;
use super::content::canonical;
use crate::read::content_store::{ContentFlags, ContentStore, Fragment};

/// The settings that stand before the tools, the system prompt and the messages. Their places depend
/// on the model's maker, not on the dialect: a gateway takes chat bodies for Claude.
pub(super) fn of(
    raw: &RawBody<'_>,
    model: &str,
    holds: ContentFlags,
    store: &ContentStore,
) -> [Option<Arc<Fragment>>; 3] {
    let effort = raw
        .reasoning_effort
        .as_ref()
        .or(inside(&raw.reasoning, "effort"));
    let parallel = (
        "parallel_tool_calls",
        shown(raw.parallel_tool_calls.as_ref(), &["true"]),
    );
    if raw.contents.is_some() {
        [None, None, None]
    } else if model.contains("claude") || raw.system.is_some() {
        let choice = raw
            .tool_choice
            .as_ref()
            .or(raw.tool_config.as_ref().and_then(|it| it.choice.as_ref()));
        let thinking = raw
            .thinking
            .as_ref()
            .or(inside(&raw.model_fields, "thinking"));
        let output = raw
            .output_config
            .as_ref()
            .or(inside(&raw.model_fields, "output_config"));
        let effort = output.and_then(|output| output.get("effort")).or(effort);
        let in_config = output.and_then(|output| output.get("format").or(output.get("textFormat")));
        let format = in_config
            .or(raw.output_format.as_ref())
            .or(raw.response_format.as_ref());
        let present = |held: bool| held.then(|| "true".to_owned());
        [
            None,
            store.settings(&[
                ("speed", shown(raw.speed.as_ref(), &[r#""standard""#])),
                ("citations", present(holds.citations)),
            ]),
            store.settings(&[
                (
                    "tool_choice",
                    shown(
                        choice,
                        &[r#"{"type":"auto"}"#, r#"{"auto":{}}"#, r#""auto""#],
                    ),
                ),
                parallel,
                (
                    "thinking",
                    shown(
                        thinking.or(inside(&raw.reasoning, "max_tokens")),
                        &[r#"{"type":"disabled"}"#],
                    ),
                ),
                ("effort", shown(effort, &[])),
                ("format", shown(format, &[r#"{"type":"text"}"#])),
                ("images", present(holds.images)),
            ]),
        ]
    } else {
        let format = raw.response_format.as_ref().or(inside(&raw.text, "format"));
        let verbosity = raw.verbosity.as_ref().or(inside(&raw.text, "verbosity"));
        [
            store.settings(&[
                (
                    "prompt_cache_key",
                    shown(raw.prompt_cache_key.as_ref(), &[]),
                ),
                ("effort", shown(effort, &[])),
                ("verbosity", shown(verbosity, &[r#""medium""#])),
                (
                    "service_tier",
                    shown(raw.service_tier.as_ref(), &[r#""auto""#, r#""default""#]),
                ),
            ]),
            store.settings(&[parallel, ("format", shown(format, &[r#"{"type":"text"}"#]))]),
            None,
        ]
    }
}

fn inside<'a>(object: &'a Option<Value>, key: &str) -> Option<&'a Value> {
    object.as_ref()?.get(key)
}

/// A setting's value, unless it is one of the API's `defaults`: naming a default is the same as
/// leaving it out. The default effort depends on the model, so `infer` takes that one out.
fn shown(value: Option<&Value>, defaults: &[&str]) -> Option<String> {
    let text = canonical(value.filter(|value| !value.is_null())?.clone());
    (!defaults.contains(&&*text)).then_some(text)
}
