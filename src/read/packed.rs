//! gzip and zstd, with a limit on how far a file may swell.

use std::io::{self, BufReader, Read};

use flate2::read::MultiGzDecoder;

pub(super) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Below this size nothing is refused.
const ALLOWANCE_BYTES: u64 = 256 << 20;
/// Half of what each method can reach, and it reaches that only on one phrase said over and over.
const GZIP_RATIO: u64 = 500;
const ZSTD_RATIO: u64 = 5_000;

/// The content of a stream that begins with `magic`.
pub(super) fn unpacked<'a>(
    magic: &[u8],
    stream: impl Read + Send + 'a,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let counted = |stream| Read::take(stream, u64::MAX);
    Ok(match magic {
        [0x1f, 0x8b, ..] => Box::new(Bounded {
            decoder: MultiGzDecoder::new(counted(stream)),
            packed: |decoder| u64::MAX - decoder.get_ref().limit(),
            ratio: GZIP_RATIO,
            unpacked: 0,
        }),
        _ if magic == ZSTD_MAGIC => Box::new(Bounded {
            decoder: zstd::Decoder::with_buffer(BufReader::new(counted(stream)))?,
            packed: |decoder| u64::MAX - decoder.get_ref().get_ref().limit(),
            ratio: ZSTD_RATIO,
            unpacked: 0,
        }),
        _ => Box::new(stream),
    })
}

struct Bounded<D> {
    decoder: D,
    /// How many bytes the decoder has taken.
    packed: fn(&D) -> u64,
    ratio: u64,
    unpacked: u64,
}

impl<D: Read> Read for Bounded<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unpacked > ALLOWANCE_BYTES.max((self.packed)(&self.decoder) * self.ratio) {
            return Err(io::Error::other(format!(
                "it unpacks past the limit of {} times its size; if it is a real log, unpack it first",
                self.ratio
            )));
        }
        self.decoder
            .read(buffer)
            .inspect(|&count| self.unpacked += count as u64)
    }
}
