//! A column that one export writes as JSON, and another as that JSON inside a string.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::read::json::{self, ParseError};

/// A value, or the text of one. Declare it as `#[serde(borrow, default)] name: Cell<'a>`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cell<'a>(Cow<'a, str>);

impl Cell<'_> {
    /// What a string holds, or the JSON of any other value. It is empty for null.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// The value that it is or holds, unless it is empty or null.
    pub fn parse<'s, T: Deserialize<'s>>(&'s self) -> Result<Option<T>, ParseError> {
        match self.0.trim() {
            "" => Ok(None),
            json => Ok(serde_json::from_str(json)?),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Cell<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        if json == "null" {
            Ok(Cell::default())
        } else if json.starts_with('"') {
            let text =
                json::lenient::<String>(json).map_err(|bad| de::Error::custom(bad.reason))?;
            Ok(Cell(text.into()))
        } else {
            Ok(Cell(json.into()))
        }
    }
}
