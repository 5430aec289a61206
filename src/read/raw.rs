//! JSON that is left as it stands until somebody needs what is in it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::{self, ParseError};
use super::skim;

/// The bytes of one value. Its strings may not have been checked yet: most of a request log repeats
/// bytes that were checked on an earlier line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    /// A string's own text, nothing for null, and any other value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            b"null" => "".into(),
            [b'"', plain @ .., b'"'] if memchr::memchr(b'\\', plain).is_none() => lossy(plain),
            [b'"', ..] => self
                .parse::<String>()
                .map_or_else(|_| lossy(self.0), Cow::Owned),
            json => lossy(json),
        }
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, ParseError> {
        json::lenient(str::from_utf8(self.0).or(Err("the text is not UTF-8"))?)
    }
}

/// Checking text is several times quicker than mending it, even where there is nothing to mend.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(skim::RAW, RawVisitor)
    }
}

struct RawVisitor;

impl<'a> de::Visitor<'a> for RawVisitor {
    type Value = Raw<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    #[inline]
    fn visit_borrowed_bytes<E>(self, json: &'a [u8]) -> Result<Raw<'a>, E> {
        Ok(Raw(json))
    }

    fn visit_newtype_struct<D: Deserializer<'a>>(self, value: D) -> Result<Raw<'a>, D::Error> {
        <&RawValue>::deserialize(value).map(|value| Raw(value.get().as_bytes()))
    }
}
