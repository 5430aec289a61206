//! Finding files and opening them as UTF-8 bytes, once for all formats.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashSet;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::Progress;
use super::buffer::{Buffer, CHUNK_BYTES};
use super::own_output::is_unfinished;
use super::packed::unpacked;
use super::table::Shapes;
use crate::error::{Error, Result};
use crate::trace::Name;
use crate::warning::Warning;

const MAX_DOCUMENT_BYTES: u64 = 1 << 30;
/// Twice the longest real line.
const MAX_HEAD_BYTES: usize = 32 << 20;
/// A log may open with lines of a kind that says nothing of its format.
const LINES_IN_HEAD: usize = 8;

/// Something to read.
pub(crate) struct Source {
    pub path: PathBuf,
    /// Whether the user named it, rather than a folder that holds it.
    pub named: bool,
    pub bytes: u64,
    /// Its content, where it is not a file.
    pub memory: Option<Vec<u8>>,
}

impl Source {
    pub fn in_memory(name: &str, bytes: Vec<u8>) -> Source {
        Source {
            path: name.into(),
            named: true,
            bytes: bytes.len() as u64,
            memory: Some(bytes),
        }
    }

    pub(super) fn open(self, progress: Progress<'_>) -> io::Result<Input<'_>> {
        let is_file = self.memory.is_none() && self.path != Path::new("-") && self.bytes > 0;
        let raw: Box<dyn Read + Send> = match self.memory {
            Some(bytes) => Box::new(Cursor::new(bytes)),
            None if self.path == Path::new("-") => Box::new(io::stdin()),
            None => Box::new(File::open(&self.path)?),
        };
        let mut raw = Counted {
            inner: raw,
            progress,
        };
        let mut magic = Vec::new();
        (&mut raw).take(4).read_to_end(&mut magic)?;
        let whole = Cursor::new(magic.clone()).chain(raw);
        let plain = unpacked(&magic, whole)?;
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);
        let (head, rest) = split_head(text)?;
        let mut input = Input {
            name: self.path.to_string_lossy().into(),
            named: self.named,
            file: (is_file && head.starts_with(&magic)).then_some(self.path),
            head,
            rest,
            shapes: OnceCell::new(),
        };
        // Parquet names its columns at its end, which a stream reaches only when all is read.
        if input.is_parquet() && input.file.is_none() {
            while input.head.fill(&mut input.rest)? {
                within_limit(input.head.len() as u64)?;
            }
        }
        Ok(input)
    }
}

pub(super) type Stream<'a> = Box<dyn Read + Send + 'a>;

fn split_head<'a>(mut stream: impl Read + Send + 'a) -> io::Result<(Buffer, Stream<'a>)> {
    let mut head = Buffer::of(&[]);
    let rest: Stream<'a> = match head.fill(&mut stream) {
        Ok(_) => Box::new(stream),
        Err(cause) if head.is_empty() => return Err(cause),
        // The lines before the damage still count.
        Err(cause) => Box::new(Failed(Some(cause))),
    };
    Ok((head, rest))
}

fn within_limit(bytes: u64) -> io::Result<()> {
    match bytes {
        ..MAX_DOCUMENT_BYTES => Ok(()),
        _ => Err(io::Error::other(
            "a document is larger than the limit of 1 GiB",
        )),
    }
}

/// An open file, decompressed and decoded.
pub(crate) struct Input<'a> {
    /// Its path, for messages.
    pub name: Name,
    /// Whether the user named it, rather than a folder that holds it.
    pub named: bool,
    /// The file that holds these very bytes, if one does.
    pub file: Option<PathBuf>,
    /// Its first bytes, from which the format is recognised.
    pub head: Buffer,
    pub rest: Stream<'a>,
    shapes: OnceCell<Shapes>,
}

impl<'a> Input<'a> {
    /// The same file, with what `convert` makes of its bytes as its content. A failure comes out as
    /// that of a read.
    pub fn converted<R: Read + Send + 'a>(
        self,
        convert: impl FnOnce(Stream<'a>) -> io::Result<R>,
    ) -> Input<'a> {
        let (head, rest) = convert(Box::new(Cursor::new(self.head.to_vec()).chain(self.rest)))
            .and_then(split_head)
            .unwrap_or_else(|cause| (Buffer::of(&[]), Box::new(Failed(Some(cause)))));
        Input {
            file: None,
            head,
            rest,
            shapes: OnceCell::new(),
            ..self
        }
    }

    /// How it could be a table.
    pub fn shapes(&self) -> &Shapes {
        self.shapes.get_or_init(|| Shapes::of(self))
    }

    pub fn is_parquet(&self) -> bool {
        self.head.starts_with(b"PAR1")
    }
    /// Whether its head is all of it.
    pub fn is_small(&self) -> bool {
        self.head.len() < CHUNK_BYTES
    }

    /// Doubles a head whose JSON lines or rows are so long that it holds few. Returns whether it grew.
    pub fn look_further(&mut self) -> bool {
        let before = self.head.len();
        let has_few = memchr::memchr_iter(b'\n', &self.head)
            .nth(LINES_IN_HEAD)
            .is_none();
        let mut goes_on =
            (has_few && self.head.starts_with(b"{")) || self.shapes().first_row_is_cut;
        self.shapes.take();
        while goes_on && self.head.len() < MAX_HEAD_BYTES.min(2 * before) {
            goes_on = self.head.fill(&mut self.rest).unwrap_or_else(|cause| {
                self.rest = Box::new(Failed(Some(cause)));
                false
            });
        }
        self.head.len() > before
    }

    /// All of a file that is one document rather than lines.
    pub fn whole(self) -> io::Result<Vec<u8>> {
        let known = self
            .file
            .and_then(|path| fs::metadata(path).ok())
            .map_or(0, |meta| meta.len());
        within_limit(known)?;
        let mut bytes = Vec::new();
        bytes.try_reserve(known as usize)?;
        bytes.extend_from_slice(&self.head);
        self.rest.take(MAX_DOCUMENT_BYTES).read_to_end(&mut bytes)?;
        within_limit(bytes.len() as u64).map(|()| bytes)
    }

    /// The file's name without its extension, for a session that has no other.
    pub fn stem(&self) -> Name {
        Path::new(&*self.name)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }
}

struct Counted<'a, R> {
    inner: R,
    progress: Progress<'a>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(buffer)
            .inspect(|&count| (self.progress)(count as u64))
    }
}

/// A reader that gives an error which came earlier.
pub(super) struct Failed(pub Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Every file under `paths`, once each, in an order that does not depend on theirs.
pub(crate) fn find(paths: &[PathBuf], warnings: &mut Vec<Warning>) -> Result<Vec<Source>> {
    let mut found = Vec::new();
    let mut walked = HashSet::default();
    let mut unread = Vec::new();
    for root in paths {
        if root == Path::new("-") {
            found.push((root.clone(), root.clone(), true));
            continue;
        }
        fs::metadata(root).map_err(|cause| {
            let path = root.display();
            Error::Invalid(format!(
                "{path}: {cause}. Give a log file or a folder of logs, or try --demo"
            ))
        })?;
        // The true path of the folder at each depth, so that only links need resolving.
        let mut folders: Vec<PathBuf> = Vec::new();
        let mut walk = WalkDir::new(root)
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_unfinished(entry.path()));
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    // The other kind of error is a link back to a folder that is being read.
                    let failure = error.path().zip(error.io_error());
                    unread.extend(failure.map(|(at, cause)| format!("{}: {cause}", at.display())));
                    continue;
                }
            };
            folders.truncate(entry.depth());
            let real = match folders.last() {
                Some(folder) if !entry.path_is_symlink() => folder.join(entry.file_name()),
                _ => fs::canonicalize(entry.path()).unwrap_or_else(|_| entry.path().to_owned()),
            };
            let named = entry.depth() == 0;
            if entry.file_type().is_dir() || (named && real.is_dir()) {
                if !walked.insert(real.clone()) {
                    walk.skip_current_dir();
                }
                folders.push(real);
            // A pipe is read only when it is named: inside a folder it would block for ever.
            } else if named || entry.file_type().is_file() {
                found.push((real, entry.into_path(), named));
            }
        }
    }
    unread.sort_unstable();
    warnings.extend(super::unreadable(unread));
    // A file that has vanished by now is reported when it is opened.
    let describe = |(real, path, named): (PathBuf, PathBuf, bool)| {
        let bytes = fs::metadata(&path).map_or(0, |meta| meta.len());
        (
            real.into_os_string(),
            Source {
                path,
                named,
                bytes,
                memory: None,
            },
        )
    };
    let mut sources: Vec<_> = found.into_par_iter().map(describe).collect();
    sources.sort_by(|a, b| a.0.cmp(&b.0));
    sources.dedup_by(|a, b| a.0 == b.0);
    Ok(sources.into_iter().map(|(_, source)| source).collect())
}
