//! A cache whose entries are written at markers: Anthropic's, and OpenAI's from GPT-5.6 on.
//!
//! A hit renews every live entry inside the prefix that it read. Doing so at once would make a
//! session quadratic, so hits in a history are logged, and an entry that looks expired first catches
//! up with the log.
//!
//! For example, a session writes entries A at 0:00, AB at 0:04 and ABC at 0:08, each for 5 minutes.
//! At 0:11 a rewind asks for A, whose own clock ran out at 0:09, five minutes after it was last read
//! directly. The log shows that AB was read at 0:08, so A is renewed until 0:13 and is found.

use foldhash::HashMap;

use super::rules::Breakpoint;
use super::{Cache, Call, Miss, Outcome, Renewal, Rules, Upgrade};
use crate::trace::{Block, Boundary, Chains, Kind, Marker, Node, Prefix};
use crate::units::{Time, Tokens, Ttl};

/// A cache with fewer entries than this is not worth a sweep.
const FEW_ENTRIES: usize = 256;

#[derive(Clone, Copy)]
struct Entry {
    ttl: Ttl,
    readable: Time,
    /// The last write or renewal that `expires` accounts for.
    used: Time,
    expires: Time,
}

impl Entry {
    fn renew(&mut self, at: Time, asked: Ttl, rules: &Rules) {
        let ttl = match rules.renewal {
            Renewal::Entry => self.ttl,
            Renewal::Request => self.ttl.min(asked),
        };
        self.used = self.used.max(at);
        self.expires = self.expires.max(at + rules.lifetime(ttl));
    }
}

struct Hit {
    at: Time,
    history: Node,
    asked: Ttl,
}

#[derive(Clone, Copy, Default)]
struct Found {
    longest: Option<(Prefix, Ttl)>,
    longest_long: Option<Prefix>,
}

pub(super) struct Breakpoints {
    rules: Rules,
    entries: HashMap<Prefix, Entry>,
    /// The hits in each conversation, in time order. The key is that of [`conversation`].
    hits: HashMap<Prefix, Vec<Hit>>,
    /// The breakpoints of the call in hand. The list is kept only to save an allocation.
    points: Vec<Breakpoint>,
    /// The number of entries at which the dead ones are next swept out.
    sweep_at: usize,
}

impl Breakpoints {
    pub fn new(rules: Rules) -> Breakpoints {
        Breakpoints {
            rules,
            entries: HashMap::default(),
            hits: HashMap::default(),
            points: Vec::new(),
            sweep_at: FEW_ENTRIES,
        }
    }

    /// Forgets what no hit can bring back, so that the tables stay in the processor's cache.
    fn sweep(&mut self, call: &Call<'_>) {
        let longest = self
            .rules
            .lifetime(Ttl::Long)
            .max(self.rules.lifetime(Ttl::Short));
        self.hits
            .retain(|_, log| log.last().is_some_and(|hit| hit.at + longest >= call.start));
        self.entries.retain(|&prefix, entry| {
            entry.expires >= call.start
                || self.hits.contains_key(&conversation(prefix, call.chains))
        });
        self.sweep_at = FEW_ENTRIES + 2 * self.entries.len();
    }

    fn gather_points(&mut self, call: &Call<'_>) {
        self.points.clear();
        let is_cached = |point: &Breakpoint| self.rules.caches(call.tokens(point.marker.at));
        self.points
            .extend(self.rules.breakpoints(call).filter(is_cached));
        self.points
            .sort_by_key(|point| call.chains.order(point.marker.at));
    }

    /// The entry at `prefix`, if it is alive once the hits on longer prefixes have renewed it.
    fn live(&mut self, prefix: Prefix, call: &Call<'_>) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&prefix)?;
        if entry.expires < call.start && !prefix.is_in_head() {
            let hits = self
                .hits
                .get(&conversation(prefix, call.chains))
                .map_or(&[][..], Vec::as_slice);
            for hit in &hits[hits.partition_point(|hit| hit.at < entry.used)..] {
                if hit.at > entry.expires {
                    break;
                }
                if call.chains.begins(prefix.history, hit.history) {
                    entry.renew(hit.at, hit.asked, &self.rules);
                }
            }
        }
        (entry.expires >= call.start).then_some(entry)
    }

    /// Finds the longest readable entry, and if the call `wants_long` also the longest long one.
    fn search(&mut self, call: &Call<'_>, wants_long: bool) -> Found {
        let order = |prefix: Option<Prefix>| prefix.map_or(0, |prefix| call.chains.order(prefix));
        let mut found = Found::default();
        let window = Window::of(&self.rules);
        for index in (0..self.points.len()).rev() {
            for prefix in window.seen_from(self.points[index], call.chains) {
                let longest = found.longest.map(|(prefix, _)| prefix);
                if order(Some(prefix))
                    <= order(if wants_long {
                        found.longest_long
                    } else {
                        longest
                    })
                {
                    break;
                }
                let Some(entry) = self
                    .live(prefix, call)
                    .filter(|entry| entry.readable <= call.start)
                else {
                    continue;
                };
                if order(Some(prefix)) > order(longest) {
                    found.longest = Some((prefix, entry.ttl));
                }
                if entry.ttl == Ttl::Long {
                    found.longest_long = Some(prefix);
                }
            }
        }
        found
    }

    fn read(&mut self, hit: Prefix, asked: Ttl, call: &Call<'_>) {
        let in_history = (!hit.is_in_head()).then_some(hit);
        for prefix in call
            .chains
            .ancestors(hit.head)
            .map(Prefix::in_head)
            .chain(in_history)
        {
            if let Some(entry) = self
                .entries
                .get_mut(&prefix)
                .filter(|entry| entry.expires >= call.start)
            {
                entry.renew(call.start, asked, &self.rules);
            }
        }
        if let Some(hit) = in_history {
            let log = self.hits.entry(conversation(hit, call.chains)).or_default();
            log.push(Hit {
                at: call.start,
                history: hit.history,
                asked,
            });
        }
    }

    fn write(&mut self, marker: Marker, call: &Call<'_>) {
        let expires = call.start + self.rules.lifetime(marker.ttl);
        let new = Entry {
            ttl: marker.ttl,
            readable: call.readable,
            used: call.start,
            expires,
        };
        match self.live(marker.at, call) {
            Some(old) => {
                old.ttl = old.ttl.max(new.ttl);
                old.readable = old.readable.min(new.readable);
                old.expires = old.expires.max(new.expires);
            }
            None => drop(self.entries.insert(marker.at, new)),
        }
    }
}

/// A key that all prefixes of one conversation share: its head and its first message block.
fn conversation(prefix: Prefix, chains: &Chains) -> Prefix {
    Prefix {
        history: chains.first(prefix.history),
        ..prefix
    }
}

impl Cache for Breakpoints {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        if self.entries.len() >= self.sweep_at {
            self.sweep(call);
        }
        self.gather_points(call);
        let mut markers = self.points.iter().map(|point| point.marker);
        let Some(last) = markers.clone().next_back() else {
            return Outcome::default();
        };
        let last_long = markers
            .rfind(|marker| marker.ttl == Ttl::Long)
            .map(|marker| marker.at);
        let order = |prefix: Option<Prefix>| prefix.map_or(0, |prefix| call.chains.order(prefix));

        let found = self.search(call, last_long.is_some());
        let upgraded = order(last_long) > order(found.longest_long)
            && found.longest.is_some_and(|(_, ttl)| ttl == Ttl::Short);
        let hit = match self.rules.upgrade {
            Upgrade::Rewrite if upgraded => found.longest_long.map(|prefix| (prefix, Ttl::Long)),
            _ => found.longest,
        };
        let read = hit.map(|(prefix, _)| prefix);
        if let Some(prefix) = read {
            self.read(
                prefix,
                if last_long.is_some() {
                    Ttl::Long
                } else {
                    Ttl::Short
                },
                call,
            );
        }
        for index in 0..self.points.len() {
            let marker = self.points[index].marker;
            // What was only read cannot come to last longer than the entry that it was read from.
            let limit = match hit {
                Some((_, ttl)) if order(Some(marker.at)) <= order(read) => ttl,
                _ => Ttl::Long,
            };
            self.write(
                Marker {
                    ttl: marker.ttl.min(limit),
                    ..marker
                },
                call,
            );
        }
        let tokens =
            |prefix: Option<Prefix>| prefix.map_or(Tokens::ZERO, |prefix| call.tokens(prefix));
        Outcome {
            read: tokens(read),
            long_until: tokens(last_long),
            written_until: call.tokens(last.at),
            hit: read,
            upgraded,
        }
    }

    fn renew(&mut self, call: &Call<'_>) {
        self.gather_points(call);
        if let Some((prefix, ttl)) = self.search(call, false).longest {
            self.read(prefix, ttl, call);
        }
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        let Some(&mut found) = self.live(entry, call) else {
            return Some(Miss::Expired);
        };
        if found.readable > call.start {
            return Some(Miss::NotReadableYet);
        }
        self.gather_points(call);
        let chains = call.chains;
        let covering = || {
            self.points
                .iter()
                .filter(|it| chains.tokens(it.marker.at) >= chains.tokens(entry))
        };
        let is_rewritten = self.rules.upgrade == Upgrade::Rewrite && found.ttl == Ttl::Short;
        if is_rewritten && covering().any(|point| point.marker.ttl == Ttl::Long) {
            return Some(Miss::ShortTtl);
        }
        let window = Window::of(&self.rules);
        let is_seen = |point: &Breakpoint| window.seen_from(*point, chains).any(|at| at == entry);
        let is_covered = covering().any(|point| chains.contains(point.marker.at, entry));
        (is_covered && !covering().any(is_seen)).then_some(Miss::OutOfReach)
    }
}

/// The positions that a breakpoint looks at.
#[derive(Clone, Copy)]
pub(super) struct Window {
    len: usize,
    tool_runs: bool,
    messages_only: bool,
}

impl Window {
    pub const EVERY_BLOCK: Window = Window {
        len: usize::MAX,
        tool_runs: false,
        messages_only: false,
    };

    fn of(rules: &Rules) -> Window {
        // OpenAI counts the earlier message ends only; Anthropic counts the marker's own block too.
        let len = rules.lookback.saturating_add(usize::from(rules.implicit));
        Window {
            len,
            tool_runs: rules.tool_runs || rules.implicit,
            messages_only: rules.implicit,
        }
    }

    fn seen_from(self, point: Breakpoint, chains: &Chains) -> impl Iterator<Item = Prefix> {
        self.from(point.marker.at, chains)
            .take(if point.looks_back { self.len } else { 1 })
    }

    /// Every position from a marker's own back to the start of the prompt.
    pub fn from(self, marker: Prefix, chains: &Chains) -> impl Iterator<Item = Prefix> {
        let mut later: Option<&Block> = None;
        let blocks = chains
            .prefixes(marker)
            .filter(move |&(prefix, block)| prefix == marker || block.kind != Kind::Settings);
        blocks.filter_map(move |(prefix, block)| {
            later
                .replace(block)
                .is_none_or(|next| self.ends_position(block, next))
                .then_some(prefix)
        })
    }

    fn ends_position(self, block: &Block, next: &Block) -> bool {
        let in_run = self.tool_runs && matches!(block.kind, Kind::ToolUse | Kind::ToolResult);
        let continues = block.kind == next.kind && (in_run || next.opens == Boundary::Cut);
        let is_input =
            next.opens == Boundary::Message && matches!(block.kind, Kind::Human | Kind::ToolResult);
        !continues && (is_input || !self.messages_only)
    }
}
