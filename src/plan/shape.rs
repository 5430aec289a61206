//! The APIs whose bodies can be planned, and how each writes text and markers.

use serde_json::{Value, json};

use crate::provider::{Rules, Spelling};
use crate::read::RawBody;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Converse,
}

/// Converse's marker, which is a block of its own. While a body is planned, it is kept as
/// [`Spelling::CacheControl`] on the block before it, so that taking one out moves no other block.
const CACHE_POINT: &str = "cachePoint";

impl Shape {
    pub fn of(body: &Value) -> Result<Shape, String> {
        let is_each = |key: &str, fits: fn(&Value) -> bool| {
            let items = body[key].as_array();
            items.is_some_and(|items| items.iter().all(fits))
        };
        if is_each("contents", Value::is_object) {
            Ok(Shape::Gemini)
        } else if is_each("messages", |message| message["role"].is_string()) {
            Ok(of_messages(body))
        } else if body["messages"].is_null()
            && body["contents"].is_null()
            && (body["input"].is_string() || is_each("input", Value::is_object))
        {
            Ok(Shape::Responses)
        } else {
            let expected = "expected a request body whose `messages` each have a `role`, or one with `input` or `contents`";
            Err(expected.to_owned())
        }
    }

    /// How markers are written in such a body. It is an error if the `rules` are another API's.
    pub fn spelling(self, rules: &Rules) -> Result<Spelling, String> {
        let mismatch = |api: &str, provider: &str| {
            Err(format!(
                "this body is for {api}, which does not take this provider's markers. Name the one that it goes to, such as --provider {provider}"
            ))
        };
        match self {
            Shape::Gemini if rules.slots > 0 => mismatch("Gemini's API", "gemini"),
            Shape::Responses
                if rules.needs_markers() && rules.spelling == Spelling::CacheControl =>
            {
                mismatch("the Responses API", "openai")
            }
            Shape::Responses => Ok(Spelling::Breakpoint),
            Shape::Converse => Ok(Spelling::CacheControl),
            _ => Ok(rules.spelling),
        }
    }

    /// The key of a message's content.
    pub fn content_key(self) -> &'static str {
        match self {
            Shape::Gemini => "parts",
            _ => "content",
        }
    }

    pub fn text_part(self, text: &str) -> Value {
        match self {
            Shape::Anthropic | Shape::Chat => json!({"type": "text", "text": text}),
            Shape::Responses => json!({"type": "input_text", "text": text}),
            Shape::Gemini | Shape::Converse => json!({"text": text}),
        }
    }

    pub fn user_message(self, text: &str) -> Value {
        match self {
            Shape::Chat | Shape::Responses => json!({"role": "user", "content": text}),
            _ => json!({"role": "user", self.content_key(): [self.text_part(text)]}),
        }
    }

    /// The parts of some content, which becomes a list if it is a string.
    pub fn parts(self, content: &mut Value) -> Option<&mut Vec<Value>> {
        if let Some(text) = content.as_str() {
            *content = json!([self.text_part(text)]);
        }
        content.as_array_mut()
    }

    /// Brings a body into the form in which it is planned.
    pub fn open(self, body: &mut Value) {
        match (self, body["input"].as_str()) {
            (Shape::Responses, Some(text)) => body["input"] = json!([self.user_message(text)]),
            (Shape::Converse, _) => each_converse_list(body, fold_cache_points),
            _ => {}
        }
    }

    /// Brings a planned body into the form in which it is sent.
    pub fn close(self, body: &mut Value) {
        if self == Shape::Converse {
            each_converse_list(body, unfold_cache_points);
        }
    }
}

/// A body that fits both Anthropic's shape and the chat's is Anthropic's if it has `max_tokens`,
/// which Anthropic requires.
fn of_messages(body: &Value) -> Shape {
    let opening = json!({"messages": [body["messages"][0]]}).to_string();
    if serde_json::from_str(&opening).is_ok_and(|raw: RawBody<'_>| raw.is_converse()) {
        return Shape::Converse;
    }
    let each = |key: &str| body[key].as_array().into_iter().flatten();
    let mut parts = each("messages")
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let anthropic_types = ["tool_use", "tool_result", "thinking", "redacted_thinking"];
    let is_anthropic = !body["system"].is_null()
        || parts.any(|part| anthropic_types.iter().any(|name| part["type"] == *name))
        || each("tools").any(|tool| tool.get("input_schema").is_some());
    let needs_chat = |message: &Value| {
        !matches!(message["role"].as_str(), Some("user" | "assistant"))
            || message.get("tool_calls").is_some()
    };
    if !is_anthropic && (body["max_tokens"].is_null() || each("messages").any(needs_chat)) {
        Shape::Chat
    } else {
        Shape::Anthropic
    }
}

fn each_converse_list(body: &mut Value, edit: fn(Vec<Value>) -> Vec<Value>) {
    let messages = body["messages"].as_array().map_or(0, Vec::len);
    let contents = (0..messages).map(|index| format!("/messages/{index}/content"));
    for pointer in contents.chain(["/toolConfig/tools", "/system"].map(String::from)) {
        if let Some(Value::Array(blocks)) = body.pointer_mut(&pointer) {
            *blocks = edit(std::mem::take(blocks));
        }
    }
}

fn fold_cache_points(blocks: Vec<Value>) -> Vec<Value> {
    let mut folded: Vec<Value> = Vec::new();
    for block in blocks {
        match (block.get(CACHE_POINT), folded.last_mut()) {
            (Some(point), Some(Value::Object(last))) => {
                last.insert(Spelling::CacheControl.key().into(), point.clone());
            }
            (Some(_), _) => {}
            (None, _) => folded.push(block),
        }
    }
    folded
}

fn unfold_cache_points(blocks: Vec<Value>) -> Vec<Value> {
    let mut unfolded = Vec::new();
    for mut block in blocks {
        let keys = block.as_object_mut();
        let marker = keys.and_then(|keys| keys.shift_remove(Spelling::CacheControl.key()));
        unfolded.push(block);
        if let Some(mut point) = marker.filter(Value::is_object) {
            point["type"] = "default".into();
            unfolded.push(json!({CACHE_POINT: point}));
        }
    }
    unfolded
}
