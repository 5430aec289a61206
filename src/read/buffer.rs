//! Memory for reading into, which each thread uses again: fresh pages cost more than the reading.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Deref;

/// Small enough to stay in a core's cache between being read and being parsed.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

const SPARE_BUFFERS: usize = 2;
const LARGEST_SPARE_BYTES: usize = 4 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Buffer {
    /// Initialised past `len` too, so that a read need not clear it first.
    space: Vec<u8>,
    len: usize,
}

impl Buffer {
    pub fn of(bytes: &[u8]) -> Buffer {
        let mut buffer = Buffer {
            space: SPARE.with_borrow_mut(Vec::pop).unwrap_or_default(),
            len: 0,
        };
        buffer.room(bytes.len()).copy_from_slice(bytes);
        buffer.len = bytes.len();
        buffer
    }

    /// Appends one chunk, and returns whether the reader may have more. What came before an error stays.
    pub fn fill(&mut self, reader: &mut dyn Read) -> io::Result<bool> {
        let end = self.len + CHUNK_BYTES;
        while self.len < end {
            match reader.read(self.room(end - self.len)) {
                Ok(0) => return Ok(false),
                Ok(count) => self.len += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }

    pub fn split_off(&mut self, at: usize) -> Buffer {
        let tail = Buffer::of(&self[at..]);
        self.len = at;
        tail
    }

    fn room(&mut self, count: usize) -> &mut [u8] {
        let end = self.len + count;
        self.space.resize(end.max(self.space.len()), 0);
        &mut self.space[self.len..end]
    }
}

impl Deref for Buffer {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.space[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < SPARE_BUFFERS && self.space.len() <= LARGEST_SPARE_BYTES {
                spare.push(std::mem::take(&mut self.space));
            }
        });
    }
}
