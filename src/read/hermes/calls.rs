//! The calls that a session's messages imply, and each one's share of the session's totals.

use foldhash::HashSet;

use crate::units::{Time, Tokens, Usage};

const BYTES_PER_TOKEN: u64 = 4;

pub(super) struct Message {
    pub id: u64,
    pub role: Role,
    pub time: Option<Time>,
    pub bytes: u64,
    /// A hash of its role, content and tool calls.
    pub digest: u64,
    pub active: bool,
    pub compacted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Human,
    Reply,
    Other,
}

pub(super) struct Call {
    pub message: u64,
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// The bytes of the messages that it sent, and of its reply.
    history: u64,
    reply: u64,
    /// The call whose whole prompt it holds.
    pub extends: Option<u64>,
    pub turn: bool,
    pub compacted: bool,
}

#[derive(Clone, Copy, Default)]
struct History {
    bytes: u64,
    call: Option<u64>,
}

/// A call for each reply. Compaction marks all rows so far and inserts the survivors again, and
/// those copies are no calls. Rewound replies are, but later prompts do not hold them.
pub(super) fn find(messages: &[Message]) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut history = History::default();
    let mut before_rewind = None;
    // The index of the first message since the latest compaction, and the digests of all before it.
    let mut segment_start = 0;
    let mut archived = HashSet::default();
    let mut turn = false;
    let mut compacted = false;
    for (index, message) in messages.iter().enumerate() {
        let previous = index.checked_sub(1).map(|index| &messages[index]);
        // The opening message survives a compaction, which shows where an earlier one happened.
        let reopens = message.active || message.digest == messages[segment_start].digest;
        if reopens && previous.is_some_and(|previous| previous.compacted) {
            archived.extend(
                messages[segment_start..index]
                    .iter()
                    .map(|message| message.digest),
            );
            segment_start = index;
            history = History::default();
            compacted = true;
        }
        if !message.active && !message.compacted {
            before_rewind.get_or_insert(history);
        } else if let Some(kept) = before_rewind.take()
            && segment_start != index
        {
            history = kept;
        }
        let is_copy = compacted && archived.contains(&message.digest);
        turn |= message.role == Role::Human && !is_copy;
        if message.role == Role::Reply && !is_copy {
            let trigger = previous.and_then(|previous| previous.time);
            calls.push(Call {
                message: message.id,
                start: trigger
                    .filter(|&start| Some(start) <= message.time)
                    .or(message.time),
                end: message.time,
                history: history.bytes,
                reply: message.bytes,
                extends: history.call.replace(message.id),
                turn: std::mem::take(&mut turn),
                compacted: std::mem::take(&mut compacted),
            });
        }
        history.bytes += message.bytes;
    }
    calls
}

/// `whole * part / of`, rounded down.
fn share(whole: Tokens, part: u64, of: u64) -> Tokens {
    Tokens(
        (u128::from(whole.0) * u128::from(part))
            .checked_div(of.into())
            .unwrap_or(0) as u64,
    )
}

/// The part of `total` that `some` of `all` calls stand for.
pub(super) fn portion(total: Usage, some: u64, all: u64) -> Usage {
    let of = |count| share(count, some, all);
    Usage {
        uncached: of(total.uncached),
        read: of(total.read),
        write_short: of(total.write_short),
        output: of(total.output),
        ..Usage::default()
    }
}

/// Shares out `total` to the last token. Prompts grow by their messages, on top of a prefix that
/// makes up the rest, since tools are not stored. Each has the session's mix of reads and writes.
pub(super) fn apportion(total: Usage, calls: &[Call], system_bytes: u64) -> Vec<Usage> {
    let history: u64 = calls.iter().map(|call| call.history).sum();
    let rest = total
        .prompt()
        .0
        .saturating_mul(BYTES_PER_TOKEN)
        .saturating_sub(history);
    let prefix = (rest / calls.len().max(1) as u64).max(system_bytes).max(1);
    let mut prompt_bytes = history + prefix * calls.len() as u64;
    let mut reply_bytes: u64 = calls.iter().map(|call| call.reply + 1).sum();
    let mut left = total;
    let bill = |call: &Call| {
        let size = share(left.prompt(), prefix + call.history, prompt_bytes);
        let read = share(size, left.read.0, left.prompt().0);
        let write_short = share(
            size - read,
            left.write_short.0,
            (left.prompt() - left.read).0,
        );
        let output = share(left.output, call.reply + 1, reply_bytes);
        let uncached = size - read - write_short;
        let usage = Usage {
            uncached,
            read,
            write_short,
            output,
            ..Usage::default()
        };
        left = left - usage;
        prompt_bytes -= prefix + call.history;
        reply_bytes -= call.reply + 1;
        usage
    };
    calls.iter().map(bill).collect()
}
