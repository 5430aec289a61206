//! What each prompt of a transcript shares with an earlier one.
//!
//! A miss inside the TTL is a break. After an expiry the prompt is taken as intact, unless it has
//! shrunk or the client says that it compacted.
//!
//! For example, a thread's first bill caches 20,000 tokens. The second reads all of them, so it
//! shares them. The third, two hours later, reads 14,000: its history had expired, so it is taken to
//! share the whole second prompt, and the read shows a system prefix of 14,000 that another thread
//! kept warm. The fourth, a minute on, reads 14,000 again: that is a break, and begins a new segment.

use foldhash::{HashMap, HashSet};

use super::observed::Observed;
use super::timeline::Uses;
use crate::trace::{Request, RequestId, RouteId, Trace};
use crate::units::{Time, Tokens};

/// A prompt's place in its segment.
#[derive(Clone, Copy)]
pub(super) struct Link {
    segment: u32,
    /// The earlier request with which it has its first `shared` tokens in common.
    pub base: Option<RequestId>,
    pub shared: Tokens,
}

impl Link {
    pub fn segment(self) -> usize {
        self.segment as usize
    }
}

/// Requests that grow from one first prompt, and so have one system prefix.
pub(super) struct Segment {
    pub first: RequestId,
    /// What its first prompt cached, or else all of that prompt.
    opening: Tokens,
    /// The most that its head can hold.
    pub room: Tokens,
    pub uses: Uses,
    /// Reads that ended inside the first prompt. Each shows the size of a system prefix.
    pub system_reads: Vec<(Time, Tokens)>,
    /// The segment that it broke off from, and whether the bill leaves open that both have one head.
    pub after: Option<(usize, bool)>,
}

impl Segment {
    fn new(first: RequestId, own: &Observed, after: Option<(usize, bool)>) -> Segment {
        let opening = if own.cached.is_zero() {
            own.length
        } else {
            own.cached
        };
        let room = if own.cached.is_zero() || own.bill.write_long.is_zero() {
            opening
        } else {
            own.bill.read + own.bill.write_long
        };
        Segment {
            first,
            opening,
            room,
            uses: Uses::default(),
            system_reads: Vec::new(),
            after,
        }
    }
}

#[derive(Default)]
struct Tracer {
    segments: Vec<Segment>,
    /// By request, so far.
    links: Vec<Option<Link>>,
    /// The latest request of a route to leave an entry of a given length.
    by_end: HashMap<(RouteId, Tokens), RequestId>,
    known_system_sizes: HashSet<(RouteId, Tokens)>,
}

/// By request, a link if it is of a transcript; and the segments in order of their start.
pub(super) fn trace_links(
    trace: &Trace,
    bills: &[Observed],
    was_alive: &[bool],
) -> (Vec<Option<Link>>, Vec<Segment>) {
    let mut tracer = Tracer::default();
    tracer.links.reserve_exact(trace.len());
    for (id, request) in trace.iter() {
        let is_transcript = trace.is_transcript(request);
        let link = is_transcript.then(|| tracer.link(id, was_alive[id], trace, bills));
        tracer.links.push(link);
    }
    (tracer.links, tracer.segments)
}

impl Tracer {
    fn link(&mut self, id: RequestId, was_alive: bool, trace: &Trace, bills: &[Observed]) -> Link {
        let request = &trace.requests[id];
        let own = &bills[id];
        let read = own.bill.read;
        let parent = request
            .parent
            .and_then(|parent| Some((parent, self.links[parent]?.segment())));
        let same_route =
            parent.filter(|&(parent, _)| trace.requests[parent].route == request.route);
        let parent_explains_read =
            same_route.is_some_and(|(parent, _)| read <= bills[parent].cached);
        let fork = if parent_explains_read {
            None
        } else {
            self.fork(request, own, trace, bills)
        };

        let mut base = fork.map(|(fork, segment)| (fork, segment, read));
        // Only where both bills show their markers does a miss on a live entry prove a change.
        let mut was_live = false;
        if fork.is_none()
            && let Some((parent, segment)) = same_route
        {
            let before = &bills[parent];
            was_live =
                was_alive && before.marked && !before.cached.is_zero() && !own.cached.is_zero();
            let is_hit = read >= before.cached && !before.cached.is_zero();
            let has_grown = !request.compacted && own.length >= before.length;
            let shared = match (is_hit, has_grown) {
                (true, true) => before.length,
                (true, false) => before.cached,
                (false, true) if !was_live => before.length,
                (false, _) => read,
            };
            let opening = self.segments[segment].opening;
            // A hit on the first prompt, rounded down, says nothing of what other threads share.
            if !read.is_zero() && read < opening && read != before.full_read {
                self.note_system_read(segment, request, read);
            }
            base = (shared >= opening && !shared.is_zero()).then_some((parent, segment, shared));
        }

        let segment = base.map_or(self.segments.len(), |(_, segment, _)| segment);
        if base.is_none() {
            let after = parent.map(|(_, segment)| (segment, same_route.is_some() && !was_live));
            self.segments.push(Segment::new(id, own, after));
            if !read.is_zero() {
                self.note_system_read(segment, request, read);
            }
        }
        self.segments[segment].uses.add(request, own);
        if own.marked && !own.bill.written().is_zero() {
            self.by_end.insert((request.route, own.cached), id);
        }
        Link {
            segment: segment as u32,
            base: base.map(|(base, ..)| base),
            shared: base.map_or(Tokens::ZERO, |(.., shared)| shared),
        }
    }

    fn note_system_read(&mut self, segment: usize, request: &Request, read: Tokens) {
        self.segments[segment]
            .system_reads
            .push((request.start, read));
        self.known_system_sizes.insert((request.route, read));
    }

    /// The request of the same session whose entry this one read, though no link says so: a fork, or
    /// a reply that was asked for again.
    fn fork(
        &self,
        request: &Request,
        own: &Observed,
        trace: &Trace,
        bills: &[Observed],
    ) -> Option<(RequestId, usize)> {
        let key = (request.route, own.bill.read);
        if self.known_system_sizes.contains(&key) {
            return None;
        }
        let &id = self.by_end.get(&key)?;
        let other = &trace.requests[id];
        // The bill has shown that an entry was alive, so there is nothing to ask the cache. What is
        // open is whose entry it was, and a length that matches one from long ago is a coincidence.
        let is_near = request.start - other.start <= bills[id].lifetime
            && (request.parent.is_none()
                || trace.thread(other).session == trace.thread(request).session);
        is_near.then_some((id, self.links[id]?.segment()))
    }
}
