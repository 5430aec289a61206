//! Reading the versioned TOML files that users write: strategies, profiles, layers, prices, providers.

use std::env;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::text::pattern;

/// The newest version of each of these formats.
pub const VERSION: u32 = 1;
/// LiteLLM's price table, the largest such file, has 5 MB.
const MAX_BYTES: u64 = 64 << 20;

/// Parsed TOML takes some fifty times its size.
const MAX_TOML_BYTES: usize = 4 << 20;

/// Where a user keeps the settings that apply to every run.
pub fn user_folder() -> Option<PathBuf> {
    let variable = if cfg!(windows) {
        "APPDATA"
    } else {
        "XDG_CONFIG_HOME"
    };
    let named = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        named
            .or_else(|| Some(env::home_dir()?.join(".config")))?
            .join("cachereplay"),
    )
}

/// Reads a text file of up to 64 MiB as people save it: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(Error::io(path))?;
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    let mut text = String::new();
    decoded
        .take(MAX_BYTES)
        .read_to_string(&mut text)
        .map_err(Error::io(path))?;
    if text.len() as u64 == MAX_BYTES {
        return Err(Error::Invalid(format!(
            "{}: larger than the limit of 64 MiB",
            path.display()
        )));
    }
    Ok(text)
}

/// Whether an argument that takes a built-in name or a file means a file.
pub fn is_file_name(given: &str) -> bool {
    given.contains(['.', '/', '\\'])
}

/// The text of a settings file, and where it came from.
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
            return Err(Error::Invalid(format!(
                "{}: larger than the limit of 4 MiB",
                self.origin
            )));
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

    pub fn parse_json(self) -> Result<serde_json::Value> {
        // Only the syntax can be wrong here, and serde_json quotes nothing when it says so.
        serde_json::from_str(self.text).map_err(|error| {
            Error::Invalid(format!(
                "{}:{}: not valid JSON: {error}",
                self.origin,
                error.line()
            ))
        })
    }

    /// An error that names the line and key at `span`. It shows no value, since a file that was
    /// given by mistake may hold secrets.
    pub fn error(self, span: Range<usize>, message: &str) -> Error {
        let (before, after) = self
            .text
            .split_at(self.text.floor_char_boundary(span.start));
        let number = before.matches('\n').count() + 1;
        let left = before.rsplit('\n').next().unwrap_or_default();
        let line = format!("{left}{}", after.lines().next().unwrap_or_default());
        let message = without_values(message);
        let key = key_at(&line, left.len()).map(|key| format!("`{key}`"));
        let key = key
            .filter(|key| !message.contains(key))
            .map(|key| format!("{key}: "));
        Error::Invalid(format!(
            "{}:{number}: {}{message}",
            self.origin,
            key.unwrap_or_default()
        ))
    }
}

/// The key of the value that holds `column`, or else the line's first key.
fn key_at(line: &str, column: usize) -> Option<&str> {
    // Strings and comments are matched so that nothing in them passes for a key. A key needs a
    // value after it, since a secret in base64 can end in `=`.
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#""(?:[^"\\]|\\.)*"?|'[^']*'?|#.*|(?:^|[{,])\s*([\w.-]{1,40})\s*="#)
    });
    let keys = PART.captures_iter(line).filter_map(|part| {
        let rest = line[part.get(0)?.end()..].trim();
        if rest.is_empty() || rest.starts_with('=') {
            None
        } else {
            part.get(1)
        }
    });
    let key = keys.reduce(|last, key| if key.start() <= column { key } else { last });
    key.map(|key| key.as_str())
}

/// A parser's message on one line, without the value that it quotes.
pub fn without_values(message: &str) -> String {
    static QUOTES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [
            (
                r#"^(invalid (?:type|value): [a-z ]+) ["`].*(, expected )"#,
                "$1$2",
            ),
            (
                r"^(unknown (?:variant|provider|strategy)) `.*`(, expected |; )",
                "$1$2",
            ),
            (r"^`.*` is not ", "the value is not "),
            (r"^regex parse error:.* error: ", "not a valid pattern: "),
        ]
        .map(|(quote, rest)| (pattern(quote), rest))
    });
    let line = message.replace(char::is_control, " ");
    QUOTES.iter().fold(line, |line, (quote, rest)| {
        quote.replace(&line, *rest).into_owned()
    })
}
