//! Reading facts from the attributes of a span, an event or a row, whatever their producer calls them.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::Value;

use super::dialect::{Fact, Meaning, Producer};
use super::otlp_json;
use crate::read::json::{self, Members, ParseError, Text};
use crate::read::raw::Raw;
use crate::read::usage::MAX_TOKENS;
use crate::units::{Duration, Time, Tokens};

/// No prompt has so many messages, and a list that claims to would be allocated.
const MAX_LIST_INDEX: usize = 100_000;
/// A tool call's arguments lie deepest, at 8 names.
const MAX_LIST_DEPTH: usize = 16;

/// A value as its file holds it. Most are never asked for, and so never decoded.
pub(super) enum Encoded<'a> {
    Text(Cow<'a, str>),
    Json(Raw<'a>),
    /// The `values` of an array or of a list of keys and values, in OTLP's JSON.
    OtlpArray(Raw<'a>),
    OtlpObject(Raw<'a>),
}

pub(super) struct Attribute<'a> {
    name: Text<'a>,
    value: Encoded<'a>,
    /// Its text, where that had to be decoded.
    text: OnceCell<String>,
}

impl<'a> Attribute<'a> {
    pub fn new(name: impl Into<Cow<'a, str>>, value: Encoded<'a>) -> Attribute<'a> {
        Attribute {
            name: Text(name.into()),
            value,
            text: OnceCell::new(),
        }
    }

    /// A string as it is, and any other value as JSON. It is empty if there is no value.
    fn text(&self) -> &str {
        if let Some(decoded) = self.text.get() {
            return decoded;
        }
        let decoded = match &self.value {
            Encoded::Text(text) => return text,
            Encoded::Json(json) => match json.text() {
                Cow::Borrowed(text) => return text,
                Cow::Owned(text) => text,
            },
            Encoded::OtlpArray(json) => otlp_json::array(*json),
            Encoded::OtlpObject(json) => otlp_json::object(*json),
        };
        self.text.get_or_init(|| decoded)
    }
}

pub(super) struct Facts<'a> {
    pub producer: &'static Producer,
    attributes: &'a [Attribute<'a>],
    /// In order of fact, and then of preference.
    found: Vec<(&'static Meaning, &'a Attribute<'a>)>,
}

impl<'a> Facts<'a> {
    /// `inherited` are the attributes of the process, which its own come before.
    pub fn new(
        producer: &'static Producer,
        attributes: &'a [Attribute<'a>],
        inherited: &'a [Attribute<'a>],
    ) -> Facts<'a> {
        let mut found = Vec::with_capacity(attributes.len() * 2);
        for attribute in attributes.iter().chain(inherited) {
            let meanings = producer.meanings.get(&*attribute.name);
            found.extend(meanings.into_iter().flatten().map(|it| (it, attribute)));
        }
        found.sort_by_key(|(meaning, _)| (meaning.fact, meaning.rank));
        Facts {
            producer,
            attributes,
            found,
        }
    }

    /// Each value of a fact, with the name of its attribute, the preferred one first.
    fn named(&self, fact: Fact) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        let first = self.found.partition_point(|(it, _)| it.fact < fact);
        let found = self.found[first..].iter();
        found
            .take_while(move |(meaning, _)| meaning.fact == fact)
            .filter_map(|&(meaning, attribute)| {
                let text = match &meaning.path[..] {
                    [] => attribute.text().into(),
                    path => inside(attribute.text(), path)?.text(),
                };
                (!text.is_empty()).then_some((&*attribute.name, text))
            })
    }

    pub fn all(&self, fact: Fact) -> impl Iterator<Item = Cow<'a, str>> {
        self.named(fact).map(|(_, text)| text)
    }

    pub fn text(&self, fact: Fact) -> Option<Cow<'a, str>> {
        self.all(fact).next()
    }

    /// Whether a flag is set, or a number is above zero.
    pub fn is_set(&self, fact: Fact) -> bool {
        self.text(fact).is_some_and(|text| {
            !["0", "false", "none"]
                .iter()
                .any(|no| no.eq_ignore_ascii_case(&text))
        })
    }

    pub fn tokens(&self, fact: Fact) -> Result<Option<Tokens>, ParseError> {
        let Some((name, text)) = self.named(fact).next() else {
            return Ok(None);
        };
        match text.parse::<f64>() {
            Ok(count) if count.fract() == 0.0 && (0.0..=MAX_TOKENS as f64).contains(&count) => {
                Ok(Some(Tokens(count as u64)))
            }
            _ => Err(format!("`{name}` is not a token count from 0 to {MAX_TOKENS}").into()),
        }
    }

    pub fn number(&self, fact: Fact) -> Option<f64> {
        let number = self.text(fact)?.parse::<f64>().ok();
        number.filter(|number| number.is_finite() && *number >= 0.0)
    }

    /// A length of time that is given in units of so many milliseconds.
    pub fn duration(&self, fact: Fact, unit_millis: f64) -> Option<Duration> {
        let millis = self.number(fact)? * unit_millis;
        Some(Duration::from_millis(millis.round() as u64))
    }

    /// OTLP writes zero for a time that it does not know.
    pub fn time(&self, fact: Fact) -> Result<Option<Time>, ParseError> {
        let Some((name, text)) = self.named(fact).find(|(_, text)| text != "0") else {
            return Ok(None);
        };
        match text.parse::<u64>() {
            Ok(unix) => Ok(Some(Time::from_unix(unix as f64))),
            Err(_) => match unquoted(&text).parse() {
                Ok(time) => Ok(Some(time)),
                Err(reason) => Err(format!("`{name}`: {reason}").into()),
            },
        }
    }

    /// The list that attributes such as `gen_ai.prompt.0.role` spell out.
    pub fn spelled_out(&self, fact: Fact) -> Option<Value> {
        let mut lists = self.producer.lists.iter().filter(|(own, _)| *own == fact);
        lists.find_map(|(_, prefix)| {
            let mut list = Value::Null;
            for attribute in self.attributes {
                if let Some(path) = attribute.name.strip_prefix(prefix)
                    && path.starts_with(|first: char| first.is_ascii_digit())
                {
                    *place(&mut list, path)? = attribute.text().into();
                }
            }
            list.is_array().then_some(list)
        })
    }

    /// The name of its span.
    pub fn span_name(&self) -> &str {
        let name = self.attributes.iter().find(|it| &*it.name == "@name");
        name.map_or("", Attribute::text)
    }
}

/// Langfuse's SDK writes some strings as JSON inside the string.
pub(super) fn unquoted(text: &str) -> &str {
    let inner = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    inner.unwrap_or(text)
}

fn inside<'a>(json: &'a str, path: &[String]) -> Option<Raw<'a>> {
    path.iter().try_fold(Raw(json.as_bytes()), |outer, step| {
        if outer.0.starts_with(b"[") {
            let items: Vec<Raw<'a>> = json::skimmed(outer.0)?;
            items.get(step.parse::<usize>().ok()?).copied()
        } else {
            json::skimmed::<Members<'a>>(outer.0)?.get(step)
        }
    })
}

/// Makes room at a dotted path, in which a number is an index.
fn place<'v>(mut value: &'v mut Value, path: &str) -> Option<&'v mut Value> {
    for step in path.splitn(MAX_LIST_DEPTH, '.') {
        value = match step.parse::<usize>() {
            Ok(index) => {
                if value.is_null() {
                    *value = Value::Array(Vec::new());
                }
                let items = value.as_array_mut().filter(|_| index < MAX_LIST_INDEX)?;
                items.resize(items.len().max(index + 1), Value::Null);
                &mut items[index]
            }
            Err(_) if value.is_null() || value.is_object() => &mut value[step],
            Err(_) => return None,
        };
    }
    Some(value)
}
