//! Request bodies and their responses, in each provider's dialect.

mod bill;
mod content;
mod frameworks;
mod gemini;
mod messages;
mod reply;
mod responses;
mod section;
mod settings;
mod tools;

use std::borrow::Cow;
use std::fmt;

pub(crate) use frameworks::Form;
pub(crate) use reply::Reply;
pub(crate) use section::PlacedBlock;
use section::{Section, Sections};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::content_store::{Body, ContentStore, KeptHead, List};
use super::json::{Keys, ParseError, Text, skimmed};
use super::raw::Raw;
use crate::units::Ttl;

/// The keys of a request body that bear on caching, in any dialect, with the large ones unparsed.
#[derive(Default, Deserialize)]
#[serde(expecting = "a request body")]
pub(crate) struct RawBody<'a> {
    #[serde(borrow, alias = "modelId")]
    pub model: Option<Text<'a>>,
    tools: Option<Raw<'a>>,
    /// Chat Completions' older form of `tools`.
    functions: Option<Raw<'a>>,
    #[serde(rename = "toolConfig", alias = "tool_config")]
    tool_config: Option<ToolConfig<'a>>,
    #[serde(alias = "systemInstruction", alias = "system_instruction")]
    system: Option<Raw<'a>>,
    instructions: Option<Raw<'a>>,

    pub messages: Option<Items<'a>>,
    pub input: Option<Items<'a>>,
    contents: Option<Items<'a>>,
    #[serde(alias = "previous_interaction_id")]
    previous_response_id: Option<Text<'a>>,
    /// Anthropic's and OpenAI's ways to leave the history with the server.
    thread: Option<Value>,
    conversation: Option<Value>,
    #[serde(rename = "cachedContent", alias = "cached_content")]
    cached_content: Option<Raw<'a>>,
    /// `false` where a call only prepares a WebSocket for the next.
    generate: Option<Value>,
    /// Where Codex names its session and thread.
    client_metadata: Option<Raw<'a>>,

    cache_control: Option<Value>,
    prompt_cache_key: Option<Value>,
    prompt_cache_options: Option<Value>,

    tool_choice: Option<Value>,
    parallel_tool_calls: Option<Value>,
    thinking: Option<Value>,
    reasoning: Option<Value>,
    reasoning_effort: Option<Value>,
    #[serde(alias = "outputConfig")]
    output_config: Option<Value>,
    output_format: Option<Value>,
    response_format: Option<Value>,
    text: Option<Value>,
    verbosity: Option<Value>,
    speed: Option<Value>,
    service_tier: Option<Value>,
    context_management: Option<Value>,
    /// Where Converse takes the model's own settings.
    #[serde(rename = "additionalModelRequestFields")]
    model_fields: Option<Value>,

    /// Arguments of the SDKs, which move their keys into the body: Gemini's, and the others'.
    config: Option<Box<RawBody<'a>>>,
    extra_body: Option<Box<RawBody<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool configuration")]
struct ToolConfig<'a> {
    #[serde(borrow)]
    tools: Option<Raw<'a>>,
    #[serde(rename = "toolChoice")]
    choice: Option<Value>,
}

/// A list of messages, or the text of a person's only one, as JSON.
pub(crate) enum Items<'a> {
    List(Vec<Raw<'a>>),
    Text(Vec<u8>),
}

impl Items<'_> {
    pub fn raw(&self) -> Cow<'_, [Raw<'_>]> {
        match self {
            Items::List(items) => items.into(),
            Items::Text(json) => vec![Raw(json)].into(),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Items<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrText;
        impl<'de> de::Visitor<'de> for ListOrText {
            type Value = Items<'de>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of messages")
            }
            fn visit_seq<S: de::SeqAccess<'de>>(self, list: S) -> Result<Items<'de>, S::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Items::List)
            }
            fn visit_str<E>(self, text: &str) -> Result<Items<'de>, E> {
                Ok(Items::Text(Value::from(text).to_string().into()))
            }
            fn visit_bytes<E: de::Error>(self, text: &[u8]) -> Result<Items<'de>, E> {
                self.visit_str(&String::from_utf8_lossy(text))
            }
        }
        // Asked for bytes, the parser takes a list or any string, even one with a lone surrogate.
        deserializer.deserialize_byte_buf(ListOrText)
    }
}

/// The prompt and caching options of a request to `model`.
pub(crate) fn parse(
    raw: &RawBody<'_>,
    model: &str,
    store: &ContentStore,
) -> Result<Body, ParseError> {
    parse_as(raw, Form::Sent, model, store)
}

/// The same for a body whose items may be in a framework's own form.
pub(crate) fn parse_as(
    raw: &RawBody<'_>,
    form: Form,
    model: &str,
    store: &ContentStore,
) -> Result<Body, ParseError> {
    let lists = |left_out| {
        raw.read_sections(left_out, |Section { syntax, items, .. }| {
            store.list((syntax, form), items, |item, blocks| {
                syntax.parse(form.reshape(item.parse()?, syntax)?, blocks)
            })
        })
    };
    let input_head = |sections: &Sections<List>| KeptHead {
        tools: sections.tool_items,
        system: sections.opening,
        ..KeptHead::default()
    };
    let sections = lists(raw.is_continued())?;
    let whole = KeptHead {
        tools: store.join(sections.tools, sections.tool_items),
        system: store.join(sections.system, sections.opening),
        holds: store.holds(sections.history),
    };
    let as_first_call = if raw.is_continued() && raw.is_responses() {
        Some(lists(false)?)
    } else {
        None
    };
    let edits = raw
        .context_management
        .as_ref()
        .and_then(|all| all["edits"].as_array());
    Ok(Body {
        settings: settings::of(raw, model, whole.holds, store),
        tools: whole.tools,
        system: whole.system,
        // An Anthropic thread keeps the whole head. OpenAI keeps the input items and nothing else.
        kept: if raw.thread.is_some() {
            whole
        } else {
            input_head(&sections)
        },
        has_instructions: raw.is_responses() && raw.instructions.is_some(),
        is_chat: raw.messages.is_some(),
        is_converse: form == Form::Sent && raw.is_converse(),
        stored_system: raw.has_stored_system(),
        messages: raw.has_messages().then_some(sections.history),
        extends_parent: raw.is_continued(),
        opening: as_first_call.map(|sections| (input_head(&sections), sections.history)),
        is_prewarm: raw.is_prewarm(),
        top_marker: raw.top_marker()?,
        implicit: raw.implicit()?,
        keeps_thinking: edits.is_some_and(|edits| edits.iter().any(|edit| edit["keep"] == "all")),
        ..Body::default()
    })
}

impl<'a> RawBody<'a> {
    /// A body from the parts that a tracing tool keeps apart.
    pub fn of_parts(
        tools: Option<Raw<'a>>,
        system: Option<Raw<'a>>,
        messages: Vec<Raw<'a>>,
        cache_control: Option<Value>,
    ) -> RawBody<'a> {
        RawBody {
            tools,
            system,
            messages: Some(Items::List(messages)),
            cache_control,
            ..RawBody::default()
        }
    }

    pub fn has_messages(&self) -> bool {
        self.messages.is_some() || self.contents.is_some() || self.is_responses()
    }
    /// The body that an SDK would send for these arguments.
    pub fn into_sent(mut self) -> Self {
        for inner in [self.config.take(), self.extra_body.take()]
            .into_iter()
            .flatten()
        {
            macro_rules! overlay {
                ($($key:ident)*) => { $(self.$key = inner.$key.or(self.$key);)* };
            }
            overlay!(tools system cached_content cache_control prompt_cache_key prompt_cache_options);
            overlay!(thinking reasoning reasoning_effort output_config speed context_management thread);
        }
        self
    }

    /// The response whose prompt and reply the server puts before these messages.
    pub fn previous(&self) -> Option<&str> {
        let in_thread = || self.thread.as_ref()?["previous_message_id"].as_str();
        self.previous_response_id.as_deref().or_else(in_thread)
    }

    /// The stored conversation that the server puts before these messages.
    fn conversation(&self) -> Option<&str> {
        self.conversation
            .as_ref()
            .and_then(|named| named.get("id").unwrap_or(named).as_str())
    }

    /// The session that the body names, and its thread if that is not the main one.
    pub fn session(&self) -> (Option<Text<'_>>, Option<Text<'_>>) {
        let metadata = self
            .client_metadata
            .map(|raw| Keys::of(raw.0))
            .unwrap_or_default();
        let session = metadata.text("session_id");
        let thread = metadata
            .text("thread_id")
            .filter(|id| session.as_deref().is_some_and(|main| main != &**id));
        (
            self.conversation().map(|id| Text(id.into())).or(session),
            thread,
        )
    }

    fn is_prewarm(&self) -> bool {
        self.generate == Some(Value::Bool(false))
            || self
                .prompt_cache_options
                .as_ref()
                .is_some_and(|options| options["prewarm"] == true)
    }

    /// The marker on the request itself.
    pub fn top_marker(&self) -> Result<Option<Ttl>, ParseError> {
        content::marker(self.cache_control.as_ref(), Ttl::Short)
    }

    /// Whether this is a call to OpenAI's Responses API, or to one that is modelled on it.
    fn is_responses(&self) -> bool {
        let has_input = self.input.is_some() || self.previous_response_id.is_some();
        has_input && self.messages.is_none() && self.contents.is_none()
    }

    /// Whether this is a call to Bedrock's Converse API. Of the APIs with `messages`, only that one
    /// gives its blocks no `type`, so the first block shows it.
    pub fn is_converse(&self) -> bool {
        #[derive(Deserialize)]
        struct Message<'a> {
            #[serde(borrow)]
            content: Raw<'a>,
        }
        #[derive(Deserialize)]
        struct Block {
            r#type: Option<de::IgnoredAny>,
            cache_control: Option<de::IgnoredAny>,
        }
        let Some(Items::List(messages)) = &self.messages else {
            return false;
        };
        // Every request resends its first message, so that is only skimmed, and a text is not read.
        let first = messages
            .first()
            .and_then(|raw| skimmed::<Message<'_>>(raw.0));
        first
            .filter(|message| message.content.0.starts_with(b"["))
            .and_then(|message| skimmed::<Vec<Block>>(message.content.0)?.into_iter().next())
            .is_some_and(|block| block.r#type.is_none() && block.cache_control.is_none())
    }

    /// Whether the request names one of Gemini's explicit caches.
    pub fn has_stored_system(&self) -> bool {
        self.contents.is_some() && self.cached_content.is_some()
    }

    /// The TTL of the breakpoint that some providers add themselves, unless the request turns it off.
    pub fn implicit(&self) -> Result<Option<Ttl>, ParseError> {
        match &self.prompt_cache_options {
            Some(options) if options["mode"] == "explicit" => Ok(None),
            _ => self.ttl().map(Some),
        }
    }

    /// Whether the server puts an earlier part of the conversation before these messages.
    pub fn is_continued(&self) -> bool {
        self.previous().or(self.conversation()).is_some()
    }

    /// The TTL of breakpoints that name none.
    fn ttl(&self) -> Result<Ttl, ParseError> {
        Ok(content::marker(self.prompt_cache_options.as_ref(), Ttl::Short)?.unwrap_or_default())
    }
}
