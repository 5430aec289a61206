//! What one line of a chat says.

use serde::Deserialize;

use crate::read::json::{Keys, ParseError, Text};
use crate::read::raw::Raw;
use crate::read::record::Names;
use crate::read::tool_calls;
use crate::read::usage::{Count, Stated, inclusive};
use crate::trace::{Name, ToolResult};
use crate::units::{Time, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a chat record")]
pub(super) struct Line<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    subtype: Option<Text<'a>>,
    uuid: Option<Text<'a>>,
    session_id: Text<'a>,
    timestamp: Time,
    cwd: Option<Text<'a>>,
    version: Option<Text<'a>>,
    #[serde(default)]
    is_sidechain: bool,
    forked_from: Option<Fork<'a>>,
    message: Option<Message<'a>>,
    model: Option<Text<'a>>,
    usage_metadata: Option<Raw<'a>>,
    system_payload: Option<Payload<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fork<'a> {
    #[serde(borrow)]
    session_id: Text<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow, default)]
    parts: Vec<Part<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    function_response: Option<Returned<'a>>,
}

#[derive(Deserialize)]
struct Returned<'a> {
    #[serde(borrow)]
    name: Option<Raw<'a>>,
    response: Option<Raw<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload<'a> {
    #[serde(borrow)]
    ui_event: Option<Raw<'a>>,
}

/// An `api_response` event, or under the second names a reply's `usageMetadata`.
#[derive(Deserialize)]
pub(super) struct Response {
    #[serde(alias = "promptTokenCount")]
    input_token_count: Stated,
    #[serde(default, alias = "cachedContentTokenCount")]
    cached_content_token_count: Count,
    #[serde(default, alias = "candidatesTokenCount")]
    output_token_count: Count,
    #[serde(default, alias = "thoughtsTokenCount")]
    thoughts_token_count: Count,
    #[serde(default, alias = "totalTokenCount")]
    total_token_count: Count,
    pub response_id: Option<String>,
    pub model: Option<String>,
    pub auth_type: Option<String>,
    #[serde(default)]
    pub prompt_id: String,
    #[serde(default)]
    pub duration_ms: f64,
    pub ttft_ms: Option<f64>,
}

impl Response {
    /// Gemini counts thoughts beside the output and the others inside it, which the total shows.
    fn usage(&self) -> Result<Usage, String> {
        let mut known = Usage {
            read: self.cached_content_token_count.0,
            output: self.output_token_count.0,
            ..Usage::default()
        };
        let with_thoughts = known.output + self.thoughts_token_count.0;
        if self.total_token_count.0 >= self.input_token_count.0 + with_thoughts {
            known.output = with_thoughts;
        }
        inclusive(self.input_token_count.0, known)
    }

    /// A subagent's prompt id is `SESSION#AGENT#ROUND`, and the main thread's has no agent.
    pub fn subagent(&self) -> Option<Name> {
        let agent = self.prompt_id.split('#').nth(1)?;
        (!agent.is_empty()).then(|| agent.into())
    }
}

pub(super) struct Event {
    /// What a fork copied belongs to the session that it came from.
    pub session: Name,
    pub project: Option<Name>,
    pub what: What,
}

pub(super) enum What {
    Response(Box<Call>),
    Reply(Box<Call>),
    HumanMessage,
    ToolResults(Vec<ToolResult>),
    Compaction,
}

pub(super) struct Call {
    pub response: Response,
    pub usage: Usage,
    pub end: Time,
    pub version: Option<Name>,
}

pub(super) fn parse(line: Line<'_>, names: &mut Names) -> Result<Option<Event>, ParseError> {
    let mut call = |json: Raw<'_>| -> Result<_, ParseError> {
        let mut response: Response = json.parse().map_err(ParseError::unplaced)?;
        let owned = |text: &Option<Text<'_>>| text.as_deref().map(str::to_owned);
        response.model = response.model.or_else(|| owned(&line.model));
        let id = response.response_id.filter(|id| !id.is_empty());
        response.response_id = id.or_else(|| owned(&line.uuid));
        Ok(Box::new(Call {
            usage: response.usage()?,
            response,
            end: line.timestamp,
            version: names.optional(line.version.as_ref()),
        }))
    };
    let is_response = |event: &Raw<'_>| {
        Keys::of(event.0).text("event.name").as_deref() == Some("qwen-code.api_response")
    };
    let event = line.system_payload.as_ref().and_then(|it| it.ui_event);
    let kind = (&*line.r#type, line.subtype.as_deref());
    let what = match (kind, event.filter(is_response), line.usage_metadata) {
        _ if line.is_sidechain => return Ok(None),
        (_, Some(event), _) => What::Response(call(event)?),
        (("assistant", _), _, Some(usage)) => What::Reply(call(usage)?),
        (("user", None), ..) => What::HumanMessage,
        (("system", Some("chat_compression")), ..) => What::Compaction,
        (("tool_result", _), ..) => {
            let parts = line.message.iter().flat_map(|message| &message.parts);
            let results = parts.flat_map(|part| &part.function_response);
            let results = results.filter_map(|it| tool_calls::result(it.name, it.response));
            What::ToolResults(results.collect())
        }
        _ => return Ok(None),
    };
    let session = line.forked_from.map_or(line.session_id, |it| it.session_id);
    Ok(Some(Event {
        session: names.get(&session),
        project: names.optional(line.cwd),
        what,
    }))
}
