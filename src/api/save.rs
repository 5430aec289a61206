//! Writing a file whole or not at all, and never over a log.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::error::{Error, Result};
use crate::generate::Sample;
use crate::read;
use crate::units::Ttl;

/// What is being written. Traces, ledgers and samples can be read as logs, and yet each may replace
/// an earlier one of its own kind, so that a command can be run again.
#[derive(Clone, Copy)]
pub(super) enum Content {
    Result,
    Trace,
    #[cfg(feature = "polars")]
    Ledger,
    Sample(Sample),
}

impl Content {
    /// Whether a file with these first and last bytes has the same kind of content.
    fn is_in(self, ends: &[u8]) -> bool {
        let holds = |text: &str| memmem::find(ends, text.as_bytes()).is_some();
        match self {
            Content::Result => false,
            Content::Trace => ends.starts_with(b"{\"cachereplay_trace\":"),
            // CSV names its columns at the start, and Parquet at the end.
            #[cfg(feature = "polars")]
            Content::Ledger => holds("simulated_write_short"),
            Content::Sample(sample) => holds(&sample.id_prefix()),
        }
    }
}

impl Sample {
    /// Writes the sample to `folder`, and returns the file's path. The seed alone decides the
    /// traffic; `ttl` changes only its markers and bills.
    pub fn save(self, folder: impl AsRef<Path>, seed: u64, ttl: Ttl) -> Result<PathBuf> {
        let path = folder.as_ref().join(self.file_name());
        let text = self.write(seed, ttl);
        save(&path, Content::Sample(self), &[], |out| {
            out.write_all(text.as_bytes())
        })?;
        Ok(path)
    }
}

pub(super) fn save(
    path: &Path,
    content: Content,
    inputs: &[PathBuf],
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> Result<()> {
    let failed = |cause| Error::Write {
        path: path.to_owned(),
        cause,
    };
    let refusal = |what| Error::Invalid(format!("{} {what}; choose another name", path.display()));
    // A link keeps pointing at its file.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let Ok(old) = fs::metadata(path) else {
        return replace(&target, None, write).map_err(failed);
    };
    if inputs
        .iter()
        .any(|input| fs::canonicalize(input).is_ok_and(|input| input == target))
    {
        return Err(refusal("is one of the inputs"));
    }
    if !old.is_file() {
        // Renaming would put a file in the place of a device or a pipe.
        let stream = File::options().write(true).open(path);
        return stream
            .and_then(|stream| fill(&stream, write))
            .map_err(failed);
    }
    if read::is_log(path).map_err(failed)? && !content.is_in(&ends(path).map_err(failed)?) {
        return Err(refusal("holds a log, which no output replaces"));
    }
    replace(&target, Some(old.permissions()), write).map_err(failed)
}

fn ends(path: &Path) -> io::Result<Vec<u8>> {
    const BYTES: u64 = 64 << 10;
    let mut file = File::open(path)?;
    let mut ends = Vec::new();
    (&file).take(BYTES).read_to_end(&mut ends)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(BYTES),
    ))?;
    file.read_to_end(&mut ends)?;
    Ok(ends)
}

/// Writes a temporary file and renames it, so that a failure leaves the old file as it was.
fn replace(
    target: &Path,
    permissions: Option<fs::Permissions>,
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> io::Result<()> {
    let folder = target
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    // It is created like any file, so that it gets the usual permissions and not a secret's.
    let temporary = tempfile::Builder::new()
        .prefix(read::UNFINISHED)
        .make_in(folder.unwrap_or(Path::new(".")), |path| {
            File::create_new(path)
        })?;
    let file = temporary.as_file();
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    fill(file, write)?;
    // A network drive or a quota may report that it is full only now.
    file.sync_data()?;
    temporary.persist(target)?;
    Ok(())
}

fn fill(
    file: &File,
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(Watched {
        file,
        failure: None,
    });
    let written = write(&mut out).and_then(|()| out.flush());
    written.map_err(|error| out.get_mut().failure.take().unwrap_or(error))
}

/// A file that remembers why a write failed, since Parquet's encoder reports a full disk as an
/// error of its own.
struct Watched<'a> {
    file: &'a File,
    failure: Option<io::Error>,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .map_err(|cause| self.failure.insert(cause).kind().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_named_even_where_an_encoder_hides_it() {
        let encode = |out: &mut (dyn Write + Send)| {
            out.write_all(&[0; 1 << 20])
                .map_err(|_| io::Error::other("transport error"))
        };
        let error = save(Path::new("/dev/full"), Content::Result, &[], encode).unwrap_err();
        assert!(error.to_string().contains("No space left"), "{error}");
    }
}
