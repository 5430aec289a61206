//! A cache whose entries are written at markers: Anthropic's, and OpenAI's from GPT-5.6 on.
//!
//! A hit renews every live entry inside the prefix that it read. Doing so at once would make a
//! session quadratic, so hits in a history are logged, and an entry that looks expired first catches
//! up with the log.
//!
//! For example, a session writes entries A at 0:00, AB at 0:04 and ABC at 0:08, each for 5 minutes.
//! At 0:11 a rewind asks for A, whose own clock ran out at 0:09, five minutes after it was last read
//! directly. The log shows that AB was read at 0:08, so A is renewed until 0:13 and is found.
//!
//! Each branch of the tree of histories has a log of its own, so an entry does not search the hits of
//! other sessions that merely begin alike.
//!
//! A row of pings is one hit that lasts: what is alive at the first stays so until after the last.

use std::collections::hash_map;

use foldhash::HashMap;

use super::rules::Breakpoint;
use super::window::Window;
use super::{Cache, Call, Miss, Outcome, Renewal, Rules, Upgrade};
use crate::trace::{Marker, Node, Prefix};
use crate::units::{Duration, Time, Ttl};

/// A cache with fewer entries than this is not worth a sweep.
const FEW_ENTRIES: usize = 64;
/// The room that the log of a branch begins with.
const USUAL_HITS: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    ttl: Ttl,
    readable: Time,
    /// The last write or renewal that `expires` accounts for.
    used: Time,
    expires: Time,
    /// The branch of the tree that its history ends on.
    branch: Node,
}

impl Entry {
    fn renew(&mut self, Use { at, until, asked }: Use, rules: &Rules) {
        let ttl = match rules.renewal {
            Renewal::Entry => self.ttl,
            Renewal::Request => self.ttl.min(asked),
        };
        self.used = self.used.max(at);
        self.expires = self.expires.max(until + rules.lifetime(ttl));
    }
}

/// A read, or a row of them that lets nothing expire.
#[derive(Clone, Copy)]
struct Use {
    at: Time,
    until: Time,
    asked: Ttl,
}

impl Use {
    fn once(call: &Call<'_>, asked: Ttl) -> Use {
        Use {
            at: call.start,
            until: call.start,
            asked,
        }
    }
}

struct Hit {
    used: Use,
    /// How far along its branch it read.
    depth: u32,
}

/// The hits on each branch under each head, in time order.
#[derive(Default)]
struct Hits(HashMap<(Node, Node), Vec<Hit>>);

impl Hits {
    fn add(&mut self, hit: Prefix, used: Use, call: &Call<'_>) {
        let mut node = hit.history;
        while node != Node::ROOT {
            let branch = call.chains.branch(node);
            self.0
                .entry((hit.head, branch))
                .or_insert_with(|| Vec::with_capacity(USUAL_HITS))
                .push(Hit {
                    used,
                    depth: call.chains.depth(node),
                });
            node = call.chains.parent(branch);
        }
    }

    /// Whether the entry at `prefix` is alive, once the hits on longer prefixes have renewed it.
    fn keep_alive(
        &self,
        entry: &mut Entry,
        prefix: Prefix,
        call: &Call<'_>,
        rules: &Rules,
    ) -> bool {
        if entry.expires < call.start
            && let Some(hits) = self.0.get(&(prefix.head, entry.branch))
        {
            let depth = call.chains.depth(prefix.history);
            for hit in &hits[hits.partition_point(|hit| hit.used.at < entry.used)..] {
                if hit.used.at > entry.expires {
                    break;
                }
                if hit.depth >= depth {
                    entry.renew(hit.used, rules);
                }
            }
            // No later hit can bring it back, so the log need not be searched for it again.
            if entry.expires < call.start {
                entry.used = call.start;
            }
        }
        entry.expires >= call.start
    }
}

/// A prefix of the call in hand, with a TTL. Without blocks it stands for none.
#[derive(Clone, Copy, Default)]
struct Place {
    at: Prefix,
    /// The number of its blocks.
    order: u32,
    ttl: Ttl,
}

/// A place where the call in hand leaves an entry.
#[derive(Clone, Copy)]
struct Point {
    place: Place,
    looks_back: bool,
}

#[derive(Clone, Copy, Default)]
struct Found {
    longest: Place,
    longest_long: Place,
}

pub(super) struct Breakpoints {
    rules: Rules,
    entries: HashMap<Prefix, Entry>,
    hits: Hits,
    /// Bit `n % 64` is set if a head has had an entry after `n` blocks. A head may have a hundred
    /// tools, and this spares looking for an entry after each.
    head_depths: u64,
    /// The longest lifetime that an entry in a history has had, and so the age of the oldest hit that counts.
    longest: Duration,
    /// Whether any entry has had the short TTL.
    has_short: bool,
    /// Those of the call in hand, in prompt order. The list is kept only to save an allocation.
    points: Vec<Point>,
    /// The number of entries at which the dead ones are next swept out.
    sweep_at: usize,
}

impl Breakpoints {
    pub fn new(rules: Rules) -> Breakpoints {
        Breakpoints {
            rules,
            entries: HashMap::default(),
            hits: Hits::default(),
            head_depths: 0,
            longest: Duration::ZERO,
            has_short: false,
            points: Vec::new(),
            sweep_at: FEW_ENTRIES,
        }
    }

    /// Forgets what no hit can bring back, so that the tables stay in the processor's cache.
    fn sweep(&mut self, now: Time) {
        let longest = self.longest;
        let hits = &mut self.hits.0;
        hits.retain(|_, log| log.iter().rev().any(|hit| hit.used.until + longest >= now));
        self.entries.retain(|prefix, entry| {
            entry.expires >= now || hits.contains_key(&(prefix.head, entry.branch))
        });
        self.sweep_at = FEW_ENTRIES + 3 * self.entries.len();
    }

    fn gather_points(&mut self, call: &Call<'_>) {
        self.points.clear();
        for Breakpoint { marker, looks_back } in self.rules.breakpoints(call) {
            let Marker { at, ttl } = marker;
            if self.rules.caches(call.tokens(at)) {
                let order = call.chains.order(at);
                let place = Place { at, order, ttl };
                self.points.push(Point { place, looks_back });
            }
        }
        if !self.points.is_sorted_by_key(|point| point.place.order) {
            self.points.sort_by_key(|point| point.place.order);
        }
    }

    fn live(&mut self, prefix: Prefix, call: &Call<'_>) -> Option<Entry> {
        let entry = self.entries.get_mut(&prefix)?;
        let is_alive = self.hits.keep_alive(entry, prefix, call, &self.rules);
        is_alive.then_some(*entry)
    }

    /// Finds the longest readable entry, and if the call `wants_long` also the longest long one.
    fn search(&mut self, call: &Call<'_>, wants_long: bool) -> Found {
        let mut found = Found::default();
        let mut to_beat = 0;
        let window = Window::of(&self.rules);
        for index in (0..self.points.len()).rev() {
            let point = self.points[index];
            if point.place.order <= to_beat {
                break;
            }
            for at in window.seen_from(point.place.at, point.looks_back, call.chains) {
                let order = call.chains.order(at);
                if order <= to_beat {
                    break;
                }
                let live = self.live(at, call);
                let Some(Entry { ttl, .. }) = live.filter(|it| it.readable <= call.start) else {
                    continue;
                };
                if order > found.longest.order {
                    found.longest = Place { at, order, ttl };
                }
                if ttl == Ttl::Long {
                    found.longest_long = Place { at, order, ttl };
                }
                if ttl == Ttl::Long || !wants_long {
                    to_beat = order;
                    break;
                }
            }
        }
        found
    }

    fn read(&mut self, hit: Prefix, used: Use, call: &Call<'_>) {
        let mut renew = |prefix: Prefix| {
            if let Some(entry) = self.entries.get_mut(&prefix)
                && entry.expires >= call.start
            {
                entry.renew(used, &self.rules);
            }
        };
        for node in call.chains.ancestors(hit.head) {
            if self.head_depths & depth_bit(call.chains.depth(node)) != 0 {
                renew(Prefix::in_head(node));
            }
        }
        if !hit.is_in_head() {
            renew(hit);
            self.hits.add(hit, used, call);
        }
    }

    fn write(&mut self, Place { at, order, ttl }: Place, call: &Call<'_>) {
        let lifetime = self.rules.lifetime(ttl);
        self.has_short |= ttl == Ttl::Short;
        if !at.is_in_head() {
            self.longest = self.longest.max(lifetime);
        }
        let expires = call.start + lifetime;
        let new = || Entry {
            ttl,
            readable: call.readable,
            used: call.start,
            expires,
            branch: call.chains.branch(at.history),
        };
        match self.entries.entry(at) {
            hash_map::Entry::Occupied(old) => {
                let old = old.into_mut();
                if self.hits.keep_alive(old, at, call, &self.rules) {
                    old.ttl = old.ttl.max(ttl);
                    old.readable = old.readable.min(call.readable);
                    old.expires = old.expires.max(expires);
                } else {
                    *old = new();
                }
            }
            hash_map::Entry::Vacant(free) => {
                free.insert(new());
                if at.is_in_head() {
                    self.head_depths |= depth_bit(order);
                }
            }
        }
    }
}

fn depth_bit(depth: u32) -> u64 {
    1 << (depth % u64::BITS)
}

impl Cache for Breakpoints {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        if self.entries.len() >= self.sweep_at {
            self.sweep(call.start);
        }
        self.gather_points(call);
        let mut places = self.points.iter().map(|point| point.place);
        let Some(last) = places.clone().next_back() else {
            return Outcome::default();
        };
        let last_long = places.rfind(|it| it.ttl == Ttl::Long).unwrap_or_default();

        let found = self.search(call, last_long.ttl == Ttl::Long);
        let upgraded = last_long.order > found.longest_long.order
            && found.longest.order > 0
            && found.longest.ttl == Ttl::Short;
        let hit = match self.rules.upgrade {
            Upgrade::Rewrite if upgraded => found.longest_long,
            _ => found.longest,
        };
        self.read(hit.at, Use::once(call, last_long.ttl), call);
        for index in 0..self.points.len() {
            let mut place = self.points[index].place;
            // Reading an entry has already renewed it.
            if place.at == hit.at {
                continue;
            }
            // What was only read cannot come to last longer than the entry that it was read from.
            if place.order <= hit.order {
                place.ttl = place.ttl.min(hit.ttl);
            }
            self.write(place, call);
        }
        Outcome {
            read: call.tokens(hit.at),
            long_until: call.tokens(last_long.at),
            written_until: call.tokens(last.at),
            hit: (hit.order > 0).then_some(hit.at),
            upgraded,
        }
    }

    fn renew(&mut self, call: &Call<'_>) {
        self.gather_points(call);
        let hit = self.search(call, false).longest;
        self.read(hit.at, Use::once(call, hit.ttl), call);
    }

    fn hold(&mut self, call: &Call<'_>, every: Duration, last: Time) -> bool {
        let mut places = self.points.iter().map(|point| point.place);
        let Some(longest) = places.clone().next_back() else {
            return false;
        };
        let asked = places
            .rfind(|it| it.ttl == Ttl::Long)
            .unwrap_or_default()
            .ttl;
        let weakest = if self.has_short { Ttl::Short } else { asked };
        // An entry that another call may yet write into the head would need the later pings.
        let is_settled = |node: Node| {
            let entry = self.entries.get(&Prefix::in_head(node));
            self.head_depths & depth_bit(call.chains.depth(node)) == 0
                || entry.is_some_and(|it| it.expires >= call.start)
        };
        let holds = every <= self.rules.lifetime(weakest)
            && call.chains.ancestors(longest.at.head).all(is_settled);
        if holds {
            let used = Use {
                at: call.start,
                until: last,
                asked,
            };
            self.read(longest.at, used, call);
        }
        holds
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        let Some(found) = self.live(entry, call) else {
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
                .filter(|it| chains.tokens(it.place.at) >= chains.tokens(entry))
        };
        let is_rewritten = self.rules.upgrade == Upgrade::Rewrite && found.ttl == Ttl::Short;
        if is_rewritten && covering().any(|point| point.place.ttl == Ttl::Long) {
            return Some(Miss::ShortTtl);
        }
        let window = Window::of(&self.rules);
        let is_seen = |point: &Point| {
            let mut seen = window.seen_from(point.place.at, point.looks_back, chains);
            seen.any(|at| at == entry)
        };
        let is_covered = covering().any(|point| chains.contains(point.place.at, entry));
        (is_covered && !covering().any(is_seen)).then_some(Miss::OutOfReach)
    }
}
