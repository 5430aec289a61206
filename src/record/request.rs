//! What a log keeps of a request's body.
//!
//! A body can carry credentials under any name, for a gateway, an MCP server or a search index. So
//! the lists here are of what is kept, and a key that nobody has heard of yet is left out.

use std::sync::LazyLock;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde_json::Value;

use super::is_in;
use crate::read::RawBody;
use crate::stand_in::{LETTERS, hash};

/// The keys of a body that the reader takes.
static READ: LazyLock<&[&str]> = LazyLock::new(|| {
    let mut keys = KeysAsked(&[]);
    // This fails on purpose, once the reader has named its keys.
    let _ = RawBody::deserialize(&mut keys);
    keys.0
});
/// Those that it takes from inside [`HOLDERS`], and a few by which people tell their calls apart.
const ALSO_KEPT: &str = "toolChoice session_id thread_id user_id prompt_cache_retention \
    max_tokens max_output_tokens max_completion_tokens temperature stream stream_options";
/// Objects that may hold anything, and so are sifted as the body is.
const HOLDERS: &str = "config extra_body additionalModelRequestFields toolConfig tool_config \
    client_metadata metadata";
/// The keys of a tool that tell the model about it, or mark it.
const DEFINITION: &str = "type name description input_schema inputSchema parameters output_schema \
    outputSchema input_examples annotations format function toolSpec custom functionDeclarations \
    function_declarations server_label server_description mcp_server_name allowed_tools \
    cache_control cachePoint prompt_cache_breakpoint";
/// These never reach the model, so a renewed token must not look like a changed tool.
const ACCESS: &str = "server_url url headers authorization authorization_token api_key";
const SETTING_LETTERS: usize = 8;

pub(super) fn sift(body: &mut Value) {
    let Some(keys) = body.as_object_mut() else {
        return;
    };
    keys.retain(|key, value| {
        match &**key {
            key if is_in(HOLDERS, key) => {
                sift(value);
                return value.as_object().is_some_and(|keys| !keys.is_empty());
            }
            "tools" => sift_tools(value),
            // The Responses API also declares tools in items of the conversation.
            "input" | "messages" => {
                let items = value.as_array_mut().into_iter().flatten();
                items
                    .filter_map(|item| item.get_mut("tools"))
                    .for_each(sift_tools);
            }
            _ => {}
        }
        READ.contains(&&**key) || is_in(ALSO_KEPT, key)
    });
}

/// A setting of a tool that the provider runs becomes a hash, since a change to it breaks the cache.
fn sift_tools(tools: &mut Value) {
    match tools {
        Value::Array(tools) => tools.iter_mut().for_each(sift_tools),
        Value::Object(tool) => {
            tool.retain(|key, _| !is_in(ACCESS, key));
            for (key, value) in tool {
                if key == "tools" {
                    sift_tools(value);
                } else if !is_in(DEFINITION, key) && has_text(value) {
                    *value = hash(&value.to_string(), LETTERS, SETTING_LETTERS).into();
                }
            }
        }
        _ => {}
    }
}

fn has_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_text),
        Value::Object(keys) => keys.values().any(has_text),
        other => other.is_string(),
    }
}

/// A deserializer that only takes note of the keys that a struct asks for.
struct KeysAsked(&'static [&'static str]);

impl<'de> Deserializer<'de> for &mut KeysAsked {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0 = keys;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there are no values"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
