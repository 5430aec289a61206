//! Anthropic's cache, written straight from its documentation with no thought for speed.

use crate::units::{Duration, Time, Tokens, Ttl, Usage};

const LOOKBACK: usize = 20;
const MINIMUM: Tokens = Tokens(1_024);

/// A block of a prompt. Equal content has equal `id`s.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    pub id: u64,
    pub tokens: Tokens,
    pub marker: Option<Ttl>,
}

struct Entry {
    prefix: Vec<u64>,
    ttl: Ttl,
    readable: Time,
    expires: Time,
}

#[derive(Default)]
pub struct Biller(Vec<Entry>);

fn lifetime(ttl: Ttl) -> Duration {
    Duration::from_mins(if ttl == Ttl::Long { 60 } else { 5 })
}

impl Biller {
    /// Calls must come in order of `start`. What one writes can be read from `first_token` on.
    pub fn bill(&mut self, prompt: &[Chunk], start: Time, first_token: Time) -> Usage {
        self.0.retain(|entry| entry.expires >= start);
        let ids: Vec<u64> = prompt.iter().map(|chunk| chunk.id).collect();
        let tokens = |blocks: usize| {
            prompt[..blocks]
                .iter()
                .map(|chunk| chunk.tokens)
                .sum::<Tokens>()
        };
        let markers = prompt
            .iter()
            .zip(1..)
            .filter_map(|(chunk, end)| Some((end, chunk.marker?)));
        let markers: Vec<(usize, Ttl)> =
            markers.filter(|&(end, _)| tokens(end) >= MINIMUM).collect();
        let long_until = markers
            .iter()
            .rfind(|(_, ttl)| *ttl == Ttl::Long)
            .map_or(0, |&(end, _)| end);

        let in_window = |length| {
            markers
                .iter()
                .any(|&(end, _)| length <= end && end - length < LOOKBACK)
        };
        let is_found = |entry: &&Entry| {
            entry.readable <= start
                && ids.starts_with(&entry.prefix)
                && in_window(entry.prefix.len())
        };
        let found = self
            .0
            .iter()
            .filter(is_found)
            .map(|entry| (entry.prefix.len(), entry.ttl));
        let longest_long = found
            .clone()
            .filter(|&(_, ttl)| ttl == Ttl::Long)
            .max()
            .unwrap_or((0, Ttl::Long));
        // A long marker does not build on a short entry.
        let (read, read_ttl) = if long_until > longest_long.0 {
            longest_long
        } else {
            found.max().unwrap_or_default()
        };

        for entry in self
            .0
            .iter_mut()
            .filter(|entry| ids[..read].starts_with(&entry.prefix))
        {
            entry.expires = entry.expires.max(start + lifetime(entry.ttl));
        }
        for &(end, ttl) in &markers {
            let ttl = if end <= read { ttl.min(read_ttl) } else { ttl };
            let new = Entry {
                prefix: ids[..end].to_vec(),
                ttl,
                readable: first_token,
                expires: start + lifetime(ttl),
            };
            match self.0.iter_mut().find(|old| old.prefix == new.prefix) {
                Some(old) => {
                    (old.ttl, old.readable, old.expires) = (
                        old.ttl.max(ttl),
                        old.readable.min(first_token),
                        old.expires.max(new.expires),
                    )
                }
                None => self.0.push(new),
            }
        }
        let a = tokens(read);
        let b = tokens(long_until.max(read));
        let c = tokens(markers.last().map_or(0, |&(end, _)| end));
        Usage {
            read: a,
            write_long: b - a,
            write_short: c - b,
            uncached: tokens(prompt.len()) - c,
            output: Tokens::ZERO,
        }
    }
}

/// A bill as the Messages API reports it.
pub fn reported(usage: Usage, output: Tokens) -> serde_json::Value {
    serde_json::json!({
        "input_tokens": usage.uncached,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.written(),
        "cache_creation": {"ephemeral_5m_input_tokens": usage.write_short, "ephemeral_1h_input_tokens": usage.write_long},
        "output_tokens": output,
    })
}
