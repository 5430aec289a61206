//! JSON as logs hold it: records glued together, lone surrogates, and errors that quote no text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::{self, DeserializeOwned, MapAccess};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::raw::Raw;
use super::skim;
use crate::text::pattern;

/// Why a line or a document could not be read.
#[derive(Debug)]
pub(crate) struct ParseError {
    pub reason: String,
    /// Whether it only ends too early.
    pub cut_short: bool,
}

impl ParseError {
    /// Without serde's line and column, which mislead where it parsed only a part of a file's line.
    pub fn unplaced(self) -> ParseError {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r" at (line \d+ )?column \d+$"));
        PLACE.replace(&self.reason, "").into_owned().into()
    }
}

impl From<String> for ParseError {
    fn from(reason: String) -> ParseError {
        ParseError {
            reason,
            cut_short: false,
        }
    }
}

impl From<&str> for ParseError {
    fn from(reason: &str) -> ParseError {
        reason.to_owned().into()
    }
}

impl From<serde_json::Error> for ParseError {
    fn from(error: serde_json::Error) -> ParseError {
        // serde quotes a string of the wrong type, and that string may be a prompt or a key.
        static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s)string ".*", expected"#));
        let message = error.to_string().replace(" at line 1 column", " at column");
        let message = QUOTED.replace(&message, "a string, expected");
        let reason = match message.strip_prefix("recursion limit exceeded") {
            Some(place) => format!("JSON is nested deeper than the limit of 128 levels{place}"),
            None if error.is_data() => message.into(),
            None => format!("not valid JSON: {message}"),
        };
        ParseError {
            reason,
            cut_short: error.is_eof(),
        }
    }
}

/// Hands on each value of a line. There are several where a writer lost a newline.
pub(crate) fn each<'a, T: Deserialize<'a>>(
    line: &'a [u8],
    mut take: impl FnMut(T) -> Result<(), ParseError>,
) -> Result<(), ParseError> {
    serde_json::Deserializer::from_slice(line)
        .into_iter()
        .try_for_each(|value| take(value?))
}

/// Like [`each`] and faster, unless `strict`: the text that `T` ignores is not checked.
pub(crate) fn each_skimmed<'a, T: Deserialize<'a>>(
    line: &'a [u8],
    strict: bool,
    mut take: impl FnMut(T) -> Result<(), ParseError>,
) -> Result<(), ParseError> {
    match (!strict).then(|| skim::parse(line)) {
        Some(Some(value)) => take(value),
        _ => each(line, take),
    }
}

/// One value, read as by [`each_skimmed`], if it has the shape of `T`.
pub(crate) fn skimmed<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    skim::parse(json).or_else(|| serde_json::from_slice(json).ok())
}

/// Parses a value whose strings may hold half a surrogate pair, as JavaScript writes when it cuts
/// text inside an emoji.
pub(crate) fn lenient<T: DeserializeOwned>(json: &str) -> Result<T, ParseError> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.")
    });
    let mend = |found: &Captures<'_>| {
        if found.get(1).is_some() {
            r"\ufffd"
        } else {
            &found[0]
        }
        .to_owned()
    };
    Ok(serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&ESCAPE.replace_all(json, mend)))?)
}

/// A string field, borrowed from the line where it has no escapes. A number stands as its digits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(skim::PLAIN_TEXT, TextVisitor)
    }
}

struct TextVisitor;

impl<'a> de::Visitor<'a> for TextVisitor {
    type Value = Text<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_borrowed_str<E>(self, plain: &'a str) -> Result<Text<'a>, E> {
        Ok(Text(plain.into()))
    }

    fn visit_newtype_struct<D: Deserializer<'a>>(self, value: D) -> Result<Text<'a>, D::Error> {
        let json = <&RawValue>::deserialize(value)?.get();
        match json
            .strip_prefix('"')
            .and_then(|json| json.strip_suffix('"'))
        {
            Some(plain) if !plain.contains('\\') => Ok(Text(plain.into())),
            Some(_) => lenient::<String>(json)
                .map(|text| Text(text.into()))
                .map_err(|bad| de::Error::custom(bad.reason)),
            None if json.starts_with(['{', '[']) => Err(de::Error::custom("expected a string")),
            None => Ok(Text(json.into())),
        }
    }
}

/// The top-level keys of a JSON object, as far as they can be read: it may be cut off.
#[derive(Default)]
pub(crate) struct Keys<'a>(Vec<(Text<'a>, Option<&'a RawValue>)>);

impl<'a> Keys<'a> {
    pub fn of(json: &'a [u8]) -> Keys<'a> {
        let mut keys = Keys::default();
        // An error only ends the list.
        let _ = serde_json::Deserializer::from_slice(json).deserialize_map(&mut keys);
        keys
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| **name == *key)
    }

    /// The keys of the object under `key`.
    pub fn inside(&self, key: &str) -> Keys<'a> {
        let value = self
            .0
            .iter()
            .find(|(name, _)| **name == *key)
            .and_then(|&(_, value)| value);
        value
            .map(|value| Keys::of(value.get().as_bytes()))
            .unwrap_or_default()
    }

    /// The value of `key`, if it is a string or a number.
    pub fn text(&self, key: &str) -> Option<Text<'a>> {
        let (_, value) = self.0.iter().find(|(name, _)| **name == *key)?;
        serde_json::from_str((*value)?.get()).ok()?
    }
}

impl<'a> de::Visitor<'a> for &mut Keys<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let value = map.next_value();
            self.0
                .push((Text(key.into()), value.as_ref().ok().copied()));
            value?;
        }
        Ok(())
    }
}

/// The members of a whole JSON object, with their values unparsed.
pub(crate) struct Members<'a>(pub Vec<(Text<'a>, Raw<'a>)>);

impl<'a> Members<'a> {
    pub fn get(&self, key: &str) -> Option<Raw<'a>> {
        let member = self.0.iter().find(|(name, _)| **name == *key);
        member.map(|&(_, value)| value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;
        impl<'de> de::Visitor<'de> for Object {
            type Value = Members<'de>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Members<'de>, M::Error> {
                let members = std::iter::from_fn(|| map.next_entry().transpose());
                members.collect::<Result<_, _>>().map(Members)
            }
        }
        deserializer.deserialize_map(Object)
    }
}

/// Whether a line could be a whole record, as far as its two ends show.
pub(crate) fn looks_whole(line: &[u8]) -> bool {
    line.starts_with(b"{") && line.ends_with(b"}")
}
