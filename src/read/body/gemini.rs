//! Gemini's `generateContent`.

use serde_json::Value;

use super::RawBody;
use super::content::{self, take};
use crate::read::content_store::{Body, ContentStore, ParsedBlock};
use crate::read::json::ParseError;
use crate::read::raw::Raw;
use crate::trace::{Boundary, Kind};
use crate::units::{Tokens, Ttl};

/// The least that an explicit cache holds. A bill gives its real size.
const STORED_TOKENS: Tokens = Tokens(2_048);

pub(super) fn prompt(
    raw: &RawBody<'_>,
    contents: &[Raw<'_>],
    store: &ContentStore,
) -> Result<Body, ParseError> {
    // An explicit cache stands in for the system prompt and tools, which may not be sent beside it.
    let system = match raw.cached_content {
        Some(name) => store.list("cached content", &[name], stored)?,
        None => store.list("system instruction", raw.system.as_slice(), |raw, drafts| {
            content::add_system(parts(raw.parse()?), Ttl::Short, drafts)
        })?,
    };
    Ok(Body {
        system,
        stored_system: raw.cached_content.is_some(),
        messages: Some(store.list("contents", contents, message)?),
        ..Body::default()
    })
}

fn stored(name: Raw<'_>, drafts: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let draft = ParsedBlock::new(Kind::System, Boundary::Block, name.parse()?);
    drafts.push(ParsedBlock { estimate: Some(STORED_TOKENS), ..draft });
    Ok(())
}

fn message(raw: Raw<'_>, drafts: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let message: Value = raw.parse()?;
    let role = if message["role"] == "model" { Kind::Assistant } else { Kind::Human };
    content::add(parts(message), role, Ttl::Short, drafts)?;
    content::mark_last(None, role, drafts);
    Ok(())
}

/// The API takes one part in place of a list, and its SDKs take text or parts in place of a message.
fn parts(mut content: Value) -> Value {
    let is_message = content.get("parts").or(content.get("role")).is_some();
    match if is_message { take(&mut content, "parts") } else { content } {
        part @ Value::Object(_) => vec![part].into(),
        parts => parts,
    }
}
