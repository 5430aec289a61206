//! The file that a recorder writes.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Exchange, line};
use crate::error::{Error, Result};
use crate::read::json::Keys;

/// Enough of a log to show its first keys.
const HEAD_BYTES: u64 = 1 << 20;

/// A request log that calls are added to, from any number of threads or processes.
///
/// ```
/// use cachereplay::{Catalog, Exchange, RequestLog, Time, Trace};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("calls.jsonl");
/// let request = r#"{"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}]}"#;
/// let call = Exchange::new("https://api.anthropic.com/v1/messages", Time::from_unix_millis(0), request)
///     .session("chat-1")
///     .response(200, r#"{"usage": {"input_tokens": 9, "output_tokens": 2}}"#);
/// RequestLog::create(&path)?.write(call)?;
/// assert!(!Trace::read(&[&path], &Catalog::default())?.is_empty());
/// # Ok::<(), cachereplay::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct RequestLog {
    path: PathBuf,
    keeps_text: bool,
    output: Mutex<Output>,
}

#[derive(Debug)]
struct Output {
    file: File,
    /// Whether the file may end in half a line, which the next must not continue.
    is_torn: bool,
}

impl RequestLog {
    /// Opens a log to add to its end. A new file can be read by its owner alone. A file that holds
    /// anything other than a request log is refused.
    pub fn create(path: impl AsRef<Path>) -> Result<RequestLog> {
        let path = path.as_ref();
        let mut options = OpenOptions::new();
        options.append(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.open(path).map_err(cannot_write(path))?;
        let has_lines = file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        Ok(RequestLog {
            path: path.to_owned(),
            keeps_text: true,
            output: Mutex::new(Output {
                file,
                is_torn: has_lines && !ends_with_whole_line(path)?,
            }),
        })
    }

    /// With `false`, stores hashes and sizes in place of the prompts' text.
    pub fn keep_text(self, keeps_text: bool) -> RequestLog {
        RequestLog { keeps_text, ..self }
    }

    /// Adds a call as one line. It returns `false`, and writes nothing, for a call that asks no model
    /// for a reply, such as a count of tokens. After an error the log can still be written to.
    pub fn write(&self, exchange: Exchange) -> Result<bool> {
        let line = self.line(&exchange)?;
        line.map_or(Ok(false), |line| self.append(&line).map(|()| true))
    }

    pub(crate) fn line(&self, exchange: &Exchange) -> Result<Option<String>> {
        line::of(exchange, self.keeps_text).map_err(Error::Invalid)
    }

    /// A line goes out in one write, so that it cannot mix with those of other processes.
    pub(crate) fn append(&self, line: &str) -> Result<()> {
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = if output.is_torn {
            output.file.write_all(format!("\n{line}").as_bytes())
        } else {
            output.file.write_all(line.as_bytes())
        };
        output.is_torn = outcome.is_err();
        outcome.map_err(cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Write {
        path: path.to_owned(),
        cause,
    }
}

/// Fails for a file that is no request log.
fn ends_with_whole_line(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    let mut last = [0];
    let mut read = || {
        let mut file = File::open(path)?;
        (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)
    };
    read().map_err(Error::io(path))?;
    let keys = Keys::of(&head);
    if !["request", "hashed_request", "layers"]
        .iter()
        .any(|key| keys.has(key))
    {
        return Err(Error::Invalid(format!(
            "{} is not a request log, so nothing is added to it. Choose another file",
            path.display()
        )));
    }
    Ok(last == *b"\n")
}
