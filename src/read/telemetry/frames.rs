//! The binary files of the Collector's file exporter: export requests, each after its length and
//! perhaps compressed, or protobuf requests one after another.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use super::otlp_proto::{self, FIRST_FIELD};
use super::{Collector, otlp_json};
use crate::read::json::ParseError;
use crate::read::lines::MAX_LINE_BYTES;
use crate::read::packed::{ZSTD_MAGIC, unpacked};
use crate::read::record::Names;
use crate::read::{Context, Detector, Format, Input, Log};

pub(super) const FORMAT: Format = Format {
    name: "otlp-protobuf",
    detector: Detector::Head(|input, _| Framing::of(&input.head).is_some()),
    read,
    default_locations: &[],
};

/// A request is held whole, as a line of JSON is.
const MAX_REQUEST_BYTES: usize = MAX_LINE_BYTES;

#[derive(Clone, Copy)]
enum Framing {
    /// Four bytes of length before each request.
    Lengths,
    /// Nothing: each group of spans is a request of its own, and protobuf gives its length.
    Bare,
}

impl Framing {
    fn of(head: &[u8]) -> Option<Framing> {
        if let Some((length, request)) = head.split_first_chunk()
            && u32::from_be_bytes(*length) as usize <= MAX_REQUEST_BYTES
            && (request.starts_with(&ZSTD_MAGIC) || begins_request(request))
        {
            return Some(Framing::Lengths);
        }
        begins_request(head).then_some(Framing::Bare)
    }

    /// The next request, unless the file has ended.
    fn next(self, file: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
        let cut = || io::Error::other("the file ends inside an export request");
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut request = Vec::new();
        let length = match self {
            Framing::Lengths => {
                let mut length = [0; 4];
                file.read_exact(&mut length).map_err(|_| cut())?;
                u32::from_be_bytes(length) as usize
            }
            Framing::Bare => {
                // A tag of one byte comes first. The length's last byte is the one under 128.
                for byte in file.bytes().take(11) {
                    request.push(byte?);
                    if let [_, .., ..0x80] = request[..] {
                        break;
                    }
                }
                let length = request.strip_prefix(&[FIRST_FIELD]);
                length
                    .and_then(|length| prost::decode_length_delimiter(length).ok())
                    .ok_or(io::Error::other("not valid OTLP protobuf"))?
            }
        };
        if read_within_limit(file, length, &mut request)? < length {
            return Err(cut());
        }
        Ok(Some(request))
    }
}

/// Text may begin with a newline too, which is the same byte as protobuf's first field.
fn begins_request(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[FIRST_FIELD]) else {
        return false;
    };
    let Ok(length) = prost::decode_length_delimiter(&mut rest) else {
        return false;
    };
    match rest.len().checked_sub(length) {
        Some(after) => otlp_proto::is_request(&bytes[..bytes.len() - after]),
        None => length >= 0x80 && rest.starts_with(&[FIRST_FIELD]) && bytes.contains(&0x12),
    }
}

fn read_within_limit(from: impl Read, count: usize, into: &mut Vec<u8>) -> io::Result<usize> {
    let limit = count.min(MAX_REQUEST_BYTES + 1);
    match from.take(limit as u64).read_to_end(into)? {
        read @ ..=MAX_REQUEST_BYTES => Ok(read),
        _ => Err(io::Error::other(
            "an export request is larger than the limit of 128 MiB",
        )),
    }
}

/// A request's number stands for its line.
fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let Some(framing) = Framing::of(&input.head) else {
        return log;
    };
    let mut file = BufReader::new(Cursor::new(&*input.head).chain(input.rest));
    let names = &mut Names::default();
    for number in 1.. {
        let request = match framing.next(&mut file).and_then(decompressed) {
            Ok(Some(request)) => request,
            Ok(None) => break,
            Err(cause) => {
                log.bad_lines.stopped = Some((number, cause.to_string()));
                break;
            }
        };
        let mut out = Collector::new(context, names);
        if let Err(bad) = parse(&request, &mut out) {
            log.bad_lines.add(number, bad.reason);
        }
        out.events
            .into_iter()
            .for_each(|event| event.add_to(&mut log, number));
    }
    log
}

fn decompressed(request: Option<Vec<u8>>) -> io::Result<Option<Vec<u8>>> {
    match request {
        Some(packed) if packed.starts_with(&ZSTD_MAGIC) => {
            let mut plain = Vec::new();
            read_within_limit(unpacked(&ZSTD_MAGIC, &packed[..])?, usize::MAX, &mut plain)?;
            Ok(Some(plain))
        }
        plain => Ok(plain),
    }
}

fn parse(request: &[u8], out: &mut Collector<'_>) -> Result<(), ParseError> {
    if request.starts_with(b"{") {
        otlp_json::parse(request.trim_ascii_end(), out)
    } else {
        otlp_proto::parse(request, out)
    }
}
