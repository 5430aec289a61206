//! A request body without its text.
//!
//! The body keeps its shape, its markers and the API's own words, so the one parser reads it as it
//! would the original. Every other value becomes a [stand-in](text). A key that is not listed here
//! is hashed whole, so that a new field of an API cannot bring text into the log.

mod text;

use serde_json::Value;

use super::is_in;

/// Keys whose values are the API's own words, or the ids by which calls refer to one another.
const WORDS: &str = "type role ttl mode model modelId effort reasoning_effort verbosity speed \
    service_tier tool_choice keep previous_response_id previous_interaction_id previous_message_id \
    session_id thread_id";
/// Keys whose values are objects of the API's own making, or lists of those.
const STRUCTURES: &str = "messages tools functions toolConfig tool_config function toolSpec \
    functionDeclarations function_declarations tool_calls function_call functionCall toolUse \
    toolResult functionResponse function_response thinking_blocks cache_control cachePoint \
    prompt_cache_breakpoint prompt_cache_options citations thread conversation client_metadata \
    tool_choice toolChoice auto thinking reasoning output_config outputConfig format \
    response_format additionalModelRequestFields context_management edits";
/// What the reader looks for in the blocks of a tool's result, as a `type` or as a key.
const RESULT_WORDS: &str = "type text input_text output_text image image_url input_image document \
    file input_file audio input_audio video inlineData inline_data fileData file_data";
const RESULT_MARKS: &str = "cache_control cachePoint prompt_cache_breakpoint citations";
const SYSTEM_KEYS: [&str; 4] = [
    "system",
    "instructions",
    "systemInstruction",
    "system_instruction",
];
const LONGEST_WORD_BYTES: usize = 200;

/// Whose text a value holds, which decides how finely it is hashed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Voice {
    System,
    Human,
    Model,
    /// The text is part of a block that is sized as JSON, with its escapes.
    Data,
}

pub(super) fn body(mut body: Value) -> Value {
    for (key, value) in body.as_object_mut().into_iter().flatten() {
        match &**key {
            key if SYSTEM_KEYS.contains(&key) => content(value, Voice::System),
            "input" | "contents" => content(value, Voice::Human),
            "config" | "extra_body" => *value = self::body(value.take()),
            _ if value.is_number() => {}
            key => field(key, value, Voice::Data, Voice::Data),
        }
    }
    body
}

fn voice_of(message: &Value) -> Option<Voice> {
    Some(match message["role"].as_str()? {
        "system" | "developer" => Voice::System,
        "user" => Voice::Human,
        "tool" | "function" => Voice::Data,
        _ => Voice::Model,
    })
}

/// Hashes a text, a block, a message, or a list of any of them.
fn content(value: &mut Value, voice: Voice) {
    // Gemini's system prompt may have the role `user`.
    let own = voice_of(value).map(|own| if voice == Voice::System { voice } else { own });
    match value {
        Value::String(text) => *text = text::hashed(text, voice),
        Value::Array(items) => items.iter_mut().for_each(|item| content(item, voice)),
        Value::Object(keys) if keys.keys().all(|key| is_key(key)) => {
            for (key, value) in keys {
                match &**key {
                    "parts" => content(value, own.unwrap_or(voice)),
                    key => field(key, value, voice, own.unwrap_or(Voice::Data)),
                }
            }
        }
        _ => whole(value),
    }
}

/// Hashes one value of an object, whose own text has `voice` and whose content has `inner`.
fn field(key: &str, value: &mut Value, voice: Voice, inner: Voice) {
    match key {
        _ if value.as_str().is_some_and(is_word) && is_in(WORDS, key) => {}
        "budget_tokens" | "max_tokens" if value.is_number() => {}
        "text" => content(value, voice),
        "arguments" | "reasoning_content" if value.is_string() => content(value, Voice::Model),
        "content" | "output" if inner == Voice::Data && value.is_array() => {
            value.as_array_mut().into_iter().flatten().for_each(result);
        }
        // An object under these keys is a tool's own data.
        "content" | "output" if !value.is_object() => content(value, inner),
        _ if is_in(STRUCTURES, key) => content(value, Voice::Data),
        _ => whole(value),
    }
}

/// Hashes one item of a tool's result. A tool may return any object, so its keys are text too.
fn result(item: &mut Value) {
    let Value::Object(keys) = item else {
        return whole(item);
    };
    for (mut key, mut value) in std::mem::take(keys) {
        let is_block_type =
            key == "type" && value.as_str().is_some_and(|it| is_in(RESULT_WORDS, it));
        if is_in(RESULT_MARKS, &key) && value.is_object() {
            content(&mut value, Voice::Data);
        } else if !is_block_type {
            whole(&mut value);
            if !is_in(RESULT_WORDS, &key) && !is_in(RESULT_MARKS, &key) {
                key = text::hashed(&key, Voice::Data);
            }
        }
        keys.insert(key, value);
    }
}

fn whole(value: &mut Value) {
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Array(items) if items.is_empty() => {}
        Value::String(text) => *text = text::hashed(text, Voice::Data),
        _ => *value = text::of_json(&value.to_string()).into(),
    }
}

/// Whether an API could have this as a key, unlike an address or a path.
fn is_key(text: &str) -> bool {
    is_word(text) && !text.contains(['.', ':', '/', '@'])
}

fn is_word(text: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:/@".contains(&byte);
    text.len() <= LONGEST_WORD_BYTES && text.bytes().all(fits)
}
