//! What a response says of its request, whether it was logged whole or as a stream.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::bill::{self, Bills};
use crate::read::json::{self, Keys, ParseError, Text};
use crate::trace::Name;
use crate::units::{Money, Ttl};

/// Bedrock's InvokeModel stream goes deepest: a list, an event, its chunk, its bytes, their message.
const MAX_WRAPPERS: u8 = 8;

#[derive(Default)]
pub(crate) struct Reply {
    pub id: Option<Box<str>>,
    pub model: Option<Name>,
    /// The host that a router passed the call on to.
    pub upstream: Option<Name>,
    pub miss_label: Option<Name>,
    /// What the log says that the call cost, outside its usage.
    pub stated_usd: Option<Money>,
    /// Whether the only usage is that of a stream's first event, which has not counted the output.
    pub is_unfinished: bool,
    usage: Map<String, Value>,
    service_tier: Option<Name>,
    has_error: bool,
}

/// A response, or an event of a stream.
#[derive(Deserialize)]
#[serde(expecting = "a response")]
struct Event<'a> {
    #[serde(borrow, alias = "responseId")]
    id: Option<Text<'a>>,
    response_id: Option<Text<'a>>,
    #[serde(alias = "modelVersion", alias = "model_version")]
    model: Option<Text<'a>>,
    #[serde(alias = "usageMetadata", alias = "usage_metadata")]
    usage: Option<Map<String, Value>>,
    /// A name, which Converse wraps in an object.
    #[serde(alias = "serviceTier")]
    service_tier: Option<Value>,
    provider: Option<Value>,
    diagnostics: Option<Value>,
    prompt_cache_diagnostics: Option<Value>,
    error: Option<IgnoredAny>,
    /// Kimi's streams put the usage in here.
    choices: Option<Vec<Choice>>,

    // What an event may wrap a response in.
    message: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    metadata: Option<&'a RawValue>,
    interaction: Option<&'a RawValue>,
    chunk: Option<&'a RawValue>,
    bytes: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a choice")]
struct Choice {
    usage: Option<Map<String, Value>>,
}

impl Reply {
    /// From a response, a list of its events, or the text of either.
    pub fn of(response: Option<&RawValue>) -> Result<Reply, ParseError> {
        let mut reply = Reply::default();
        response.map_or(Ok(()), |response| reply.add(response, MAX_WRAPPERS))?;
        Ok(reply)
    }

    /// From the bytes of a response as they came over the wire.
    pub fn of_wire(bytes: &[u8]) -> Result<Reply, ParseError> {
        let mut reply = Reply::default();
        reply.scan(bytes, MAX_WRAPPERS)?;
        Ok(reply)
    }

    /// Takes the usage that a log holds beside the response, if that had none.
    pub fn or_usage(self, usage: Option<Map<String, Value>>) -> Reply {
        let own = Some(self.usage).filter(|own| !own.is_empty());
        Reply {
            usage: own.or(usage).unwrap_or_default(),
            ..self
        }
    }

    /// Whether the call ended in an error before anything was billed.
    pub fn failed(&self) -> bool {
        self.has_error && self.usage.is_empty()
    }

    /// Whether a model wrote something, which no embedding or token count does.
    pub fn has_output(&self) -> bool {
        let counts_output = |key: &str| {
            ["output", "completion", "candidates"]
                .iter()
                .any(|word| key.contains(word))
        };
        self.usage
            .iter()
            .any(|(key, count)| counts_output(key) && count.as_u64() > Some(0))
    }

    /// `ttl` is that of any writes which the usage does not split by TTL.
    pub fn bills(&mut self, ttl: Ttl) -> Result<Bills, ParseError> {
        let bills = bill::of(
            std::mem::take(&mut self.usage),
            self.service_tier.as_deref(),
            ttl,
        )?;
        Ok(Bills {
            stated_usd: bills.stated_usd.or(self.stated_usd),
            ..bills
        })
    }

    fn add(&mut self, raw: &RawValue, depth: u8) -> Result<(), ParseError> {
        let depth = depth
            .checked_sub(1)
            .ok_or("a response is nested too deeply")?;
        let json = raw.get();
        if json.starts_with('[') {
            let events: Vec<&RawValue> = serde_json::from_str(json)?;
            return events
                .into_iter()
                .try_for_each(|event| self.add(event, depth));
        } else if json.starts_with('"') {
            return self.scan(json::lenient::<String>(json)?.as_bytes(), depth);
        }
        let event: Event<'_> = serde_json::from_str(json)?;
        let id = event.id.or(event.response_id).filter(|id| !id.is_empty());
        // A response's own `metadata` is the user's, and may hold any key.
        let metadata = if id.is_none() && event.usage.is_none() {
            event.metadata
        } else {
            None
        };
        let inner = [
            event.message,
            event.response,
            event.interaction,
            metadata,
            event.chunk,
        ];
        for inner in inner
            .into_iter()
            .flatten()
            .filter(|inner| inner.get().starts_with('{'))
        {
            self.add(inner, depth)?;
        }
        if let Some(encoded) = event.bytes {
            let bytes = BASE64_STANDARD
                .decode(&*encoded)
                .or(Err("a chunk's `bytes` are not base64"))?;
            self.scan(&bytes, depth)?;
        }

        let name = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(Name::from);
        let diagnostics = event.diagnostics.unwrap_or_default();
        self.id = self.id.take().or(id.as_deref().map(Box::from));
        self.model = self.model.take().or(name(event.model.as_deref()));
        let upstream = event.provider.unwrap_or_default();
        self.upstream = name(upstream.as_str()).or(self.upstream.take());
        let tier = event.service_tier.unwrap_or_default();
        self.service_tier =
            name(tier.get("type").unwrap_or(&tier).as_str()).or(self.service_tier.take());
        let miss = event.prompt_cache_diagnostics.unwrap_or_default();
        let miss = diagnostics["cache_miss_reason"]["type"]
            .as_str()
            .or(miss["reason"].as_str());
        self.miss_label = name(miss).or(self.miss_label.take());
        self.has_error |= event.error.is_some();
        if event.usage.is_some() {
            self.is_unfinished = false;
        } else if let Some(message) = event.message.map(|it| Keys::of(it.get().as_bytes())) {
            self.is_unfinished |= message.has("usage") && message.text("stop_reason").is_none();
        }
        let usages = event
            .choices
            .into_iter()
            .flatten()
            .map(|choice| choice.usage)
            .chain([event.usage]);
        usages.flatten().for_each(|usage| self.update_usage(usage));
        Ok(())
    }

    /// A later event's counts replace an earlier one's. Some gateways fill in zeros for the counts
    /// that an event does not carry, so a zero stands only where the event counts the prompt anew.
    fn update_usage(&mut self, mut later: Map<String, Value>) {
        later.retain(|_, value| !value.is_null());
        if self.usage.is_empty() {
            self.usage = later;
            return;
        }
        let is_of_prompt = |key: &str| {
            ["input", "prompt", "cache"]
                .iter()
                .any(|it| key.contains(it))
        };
        let recounts_prompt = later.iter().any(|(key, value)| {
            is_of_prompt(key) && has_count(value) && self.usage.get(key) != Some(value)
        });
        for (key, value) in later {
            let is_filler = !has_count(&value) && self.usage.get(&key).is_some_and(has_count);
            if !is_filler || (recounts_prompt && is_of_prompt(&key)) {
                self.usage.insert(key, value);
            }
        }
    }

    /// Reads each JSON object of a stream and passes over its framing: server-sent events, lines, or
    /// AWS's binary frames, whose lengths do not survive being logged as text.
    fn scan(&mut self, mut stream: &[u8], depth: u8) -> Result<(), ParseError> {
        while let Some(start) = memchr::memchr(b'{', stream) {
            stream = &stream[start..];
            let used =
                match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(stream)) {
                    Ok(event) => {
                        self.add(event, depth)?;
                        event.get().len()
                    }
                    Err(error) => {
                        let lines = stream.split_inclusive(|&byte| byte == b'\n');
                        let before: usize = lines
                            .take(error.line().saturating_sub(1))
                            .map(<[u8]>::len)
                            .sum();
                        before + error.column().saturating_sub(1)
                    }
                };
            stream = &stream[used.clamp(1, stream.len())..];
        }
        Ok(())
    }
}

/// Whether a value is, or holds, a number above zero.
fn has_count(value: &Value) -> bool {
    match value {
        Value::Object(details) => details.values().any(has_count),
        _ => value.as_f64() > Some(0.0),
    }
}
