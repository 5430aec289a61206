//! Reading the versioned TOML files that users write: strategies, profiles, layers, prices, providers.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The newest version of each of these formats.
pub const VERSION: u32 = 1;
/// LiteLLM's price table, the largest such file, has 5 MB.
const MAX_BYTES: u64 = 64 << 20;

/// Parsed TOML takes some fifty times its size.
const MAX_TOML_BYTES: usize = 4 << 20;

/// Reads a text file of up to 64 MiB as people save it: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(Error::io(path))?;
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    let mut text = String::new();
    decoded.take(MAX_BYTES).read_to_string(&mut text).map_err(Error::io(path))?;
    if text.len() as u64 == MAX_BYTES {
        return Err(Error::Invalid(format!("{}: larger than the limit of 64 MiB", path.display())));
    }
    Ok(text)
}

/// Whether an argument that takes a built-in name or a file means a file.
pub fn is_file_name(given: &str) -> bool {
    given.contains(['.', '/', '\\'])
}

/// A TOML document, and where it came from.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub origin: &'a str,
    pub text: &'a str,
}

impl Document<'_> {
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<toml::Spanned<u32>>,
        }
        if self.text.len() > MAX_TOML_BYTES {
            return Err(Error::Invalid(format!("{}: larger than the limit of 4 MiB", self.origin)));
        }
        match self.deserialize::<Versioned>()?.version {
            Some(version) if *version.get_ref() == VERSION => self.deserialize(),
            Some(version) => Err(self.error(
                version.span(),
                &format!(
                    "this cachereplay reads version {VERSION}; a later version needs an upgrade"
                ),
            )),
            None => Err(Error::Invalid(format!(
                "{}:1: the key `version` is missing; begin the file with `version = {VERSION}`",
                self.origin
            ))),
        }
    }

    fn deserialize<T: DeserializeOwned>(self) -> Result<T> {
        toml::from_str(self.text)
            .map_err(|error| self.error(error.span().unwrap_or(0..0), error.message()))
    }

    /// An error that quotes the line holding `span`, and so shows the key.
    pub fn error(self, span: Range<usize>, message: &str) -> Error {
        let number = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default().trim();
        let quoted: String = line.chars().take(120).collect();
        Error::Invalid(format!("{}:{}: {message}\n    {quoted}", self.origin, number + 1))
    }
}
