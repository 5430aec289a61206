//! What a reader makes of a log: calls as they were logged, before copies are merged.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::drift::Drift;
use super::telemetry::Spans;
use super::{Body, StoredPrompt, UnloggedCalls, UsageTable};
use crate::trace::{Evidence, Name, Seat, Tariff, Thread, ToolResult};
use crate::units::{Money, Time, Tokens, Usage};
use crate::warning::Warning;

/// Providers' ids are at least this long. A shorter one may be a constant or a counter.
pub(crate) const RANDOM_ID_BYTES: usize = 16;

/// The limit on a count that sums many calls.
pub(super) const MAX_TOTAL_TOKENS: u64 = 1_000_000_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// The provider's message or response id.
    pub id: Option<Box<str>>,
    /// The provider's id for the HTTP request, which is all that some telemetry has.
    pub request_id: Option<IdHash>,
    pub identity: Identity,
    pub origin: Origin,
    /// The line that it came from.
    pub line: u64,
    /// An empty session name leaves the thread to be found from the messages.
    pub thread: Arc<Thread>,
    /// As the log spells it.
    pub model: Name,
    /// The model that the response names, where that is spelled otherwise.
    pub answered: Option<Name>,
    /// Whether the endpoint that it went to is billed as a regional one.
    pub regional: bool,
    /// What the log calls the provider. The providers' files say which names they answer to.
    pub provider: Option<Name>,
    /// Whether `provider` is a name of our own, as in an exported trace.
    pub provider_is_exact: bool,
    /// Where the request went, without the query. It picks the provider and is then dropped.
    pub url: Option<Name>,
    /// The deployment, region or upstream host that served it.
    pub host: Option<Name>,
    pub version: Option<Name>,
    pub effort: Option<Name>,

    /// When the log first shows the call. It dates the price, and stands in for the times below.
    pub time: Option<Time>,
    pub start: Option<Time>,
    pub first_token: Option<Time>,
    pub end: Option<Time>,
    /// When a call that logged no usage last reused the parent's prompt.
    pub renewed: Option<Time>,

    pub bill: Option<Bill>,
    /// What the log itself says that the call cost. It only checks our prices, and zero says nothing.
    pub stated_usd: Option<Money>,
    pub output: Output,
    pub hidden_writes: Option<Box<HiddenWrites>>,
    pub miss_label: Option<Name>,
    /// A hash of the key or account that an export's row names. It only tells equal rows apart.
    pub payer: u64,
    pub seat: Seat,

    pub parent: Parent,
    /// Whether a person's message set it off. Found from the body where there is one.
    pub turn: bool,
    /// Whether the client compacted the history since the parent.
    pub compacted: bool,
    /// Whether the log says that a person asked for that.
    pub compacted_by_hand: bool,
    /// The results of the tools that its reply called. A reader may leave them out of bills alone.
    pub tool_results: Vec<ToolResult>,
    pub prompt: Prompt,
}

impl Record {
    pub fn new(line: u64, thread: Arc<Thread>, model: Name) -> Record {
        Record {
            id: None,
            request_id: None,
            identity: Identity::Logged,
            origin: Origin::Transcript,
            line,
            thread,
            model,
            answered: None,
            regional: false,
            provider: None,
            provider_is_exact: false,
            url: None,
            host: None,
            version: None,
            effort: None,
            time: None,
            start: None,
            first_token: None,
            end: None,
            renewed: None,
            bill: None,
            stated_usd: None,
            output: Output::Final,
            hidden_writes: None,
            miss_label: None,
            payer: 0,
            seat: Seat::Own,
            parent: Parent::Previous,
            turn: false,
            compacted: false,
            compacted_by_hand: false,
            tool_results: Vec::new(),
            prompt: Prompt::Unlogged,
        }
    }

    /// This record with a bill that is no prompt of its conversation: a call on the side, or a sum
    /// of many. It has a thread of its own, and replays carry the bill as it is.
    pub fn standalone(self, bill: Bill) -> Record {
        let branch = Some(
            format!(
                "apart {}",
                self.id.as_deref().unwrap_or(&self.line.to_string())
            )
            .into(),
        );
        let thread = Thread {
            branch,
            evidence: Evidence::Usage,
            ..Thread::clone(&self.thread)
        };
        Record {
            thread: Arc::new(thread),
            bill: Some(bill.apart()),
            ..self
        }
    }

    /// Calls that the server made on this request's behalf and billed apart, in a thread of their own.
    pub fn inner_calls(&self, bills: Vec<(Name, Bill)>) -> impl Iterator<Item = Record> {
        bills.into_iter().zip(1..).map(|((model, bill), number)| {
            let branch = Some("inner calls".into());
            let thread = Thread {
                branch,
                evidence: Evidence::Usage,
                ..Thread::clone(&self.thread)
            };
            Record {
                id: self.id.as_ref().map(|id| format!("{id}#{number}").into()),
                regional: self.regional,
                provider: self.provider.clone(),
                url: self.url.clone(),
                version: self.version.clone(),
                time: self.time,
                bill: Some(bill),
                ..Record::new(self.line, Arc::new(thread), model)
            }
        })
    }
}

/// An id that is only ever compared, and so is kept as a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct IdHash(NonZeroU64);

impl IdHash {
    pub fn of(id: impl Hash) -> IdHash {
        let hash = FixedState::default().hash_one(id);
        IdHash(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN))
    }
}

impl fmt::Display for IdHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bill {
    pub usage: Usage,
    /// Whether the log says what this one call cached. If it does not, all of the prompt stands as
    /// uncached, or else the counts are only a share of a sum.
    pub cache_counts: bool,
    /// Whether the log lost the provider's split of the writes by TTL, so that short ones may be long.
    pub lost_split: bool,
    /// The part of `usage` that is not one prompt's: inner calls, or all of an aggregated row.
    pub extra_usage: Option<Box<Usage>>,
    pub tariff: Tariff,
}

impl Bill {
    pub fn of(usage: Usage) -> Bill {
        Bill {
            usage,
            cache_counts: true,
            ..Bill::default()
        }
    }

    /// This bill, where none of it is a prompt's.
    pub fn apart(self) -> Bill {
        Bill {
            extra_usage: Some(Box::new(self.usage)),
            ..self
        }
    }

    pub fn prompt_size(&self) -> Tokens {
        let extra_usage = self.extra_usage.as_deref();
        extra_usage
            .map_or(self.usage, |&extra| self.usage - extra)
            .prompt()
    }
}

/// How far a bill's output count can be trusted, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Output {
    /// The count at the start of the reply.
    StandIn,
    /// An even share of the output of several calls.
    Share,
    Final,
}

/// How a record's copies are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// By its id and its billed prompt.
    Logged,
    /// Not at all: its id is only the place where it was logged.
    Unknown,
    /// It came in a trace or a table, where its id may be such a place: by that and its time.
    Exported,
}

/// The kind of log that a record came from. Of a call's copies, the one of the first kind is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// An entry for each API call, as an application or a proxy saw it.
    RequestLog,
    /// An agent's own record of a call.
    Transcript,
    /// A call's estimated share of the sum that an agent keeps for its session.
    Share,
    /// An export's row for one call.
    Table,
    /// An export's row for many calls.
    Sum,
}

/// A sign that a bill's counts do not show its cache writes as they were.
#[derive(Clone, Copy, Debug)]
pub(crate) enum HiddenWrites {
    /// The log counted this call's writes beside its prompt, where most count them inside it.
    BesidePrompt,
    /// The writes were taken to be inside the prompt's count, but may be beside it.
    MaybeBesidePrompt,
    /// The log has no count of writes, only what caching added to the cost. A saving is negative.
    InCacheCost(Money),
}

/// Which request a record continues.
#[derive(Clone, Debug)]
pub(crate) enum Parent {
    None,
    /// The one before it in its thread, if any.
    Previous,
    /// The record at this index of the same log.
    Index(usize),
    /// The record with this id, in any log.
    Id(Box<str>),
}

#[derive(Clone, Debug)]
pub(crate) enum Prompt {
    Unlogged,
    Shares(Shares),
    Body(Box<Body>),
    Stored(Box<StoredPrompt>),
}

/// A prompt whose first `tokens` equal those of the earlier record at index `with` of the same log.
/// No earlier record shares more.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    pub with: Option<usize>,
    pub tokens: Tokens,
    /// Where its tools and system prompt end, or zero.
    pub system: Tokens,
    /// Where its last whole block ends. Nothing shows whether a longer prompt holds the rest.
    pub known: Tokens,
}

/// One file's worth.
#[derive(Debug, Default)]
pub(crate) struct Log {
    pub path: Name,
    pub records: Vec<Record>,
    /// Its rows, if it is a usage table whose rows have not become records.
    pub table: Option<Box<UsageTable>>,
    /// Its telemetry, which becomes records once all files are read.
    pub spans: Option<Box<Spans>>,
    /// Whether a tracer or a gateway kept it, so that its threads are settled once all files are read.
    pub is_observed: bool,
    pub bad_lines: BadLines,
    /// Calls that the log shows to have happened, without their usage.
    pub unlogged: UnloggedCalls,
    pub drift: Drift,
    /// How many of its records are sums of many calls.
    pub aggregated_rows: usize,
    /// What its reader assumed or left out.
    pub warnings: Vec<Warning>,
    pub refusal: Option<Refusal>,
}

/// Why a reader gave up on a whole file.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// It is a database or a table of something else.
    Unrelated,
    Unreadable(String),
}

impl Log {
    pub fn refused(refusal: Refusal) -> Log {
        Log {
            refusal: Some(refusal),
            ..Log::default()
        }
    }

    pub fn has_calls(&self) -> bool {
        !self.records.is_empty() || self.table.is_some()
    }

    /// Makes records of a usage table's rows, so that they can be merged with other logs.
    pub fn expand_table(&mut self) {
        if let Some(table) = self.table.take() {
            self.records = table.into_records();
        }
    }

    pub fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// The bad lines of a log. All are counted, and the first few kept.
#[derive(Debug, Default)]
pub(crate) struct BadLines {
    pub count: usize,
    pub first: Vec<(u64, String)>,
    /// The line at which reading stopped short of the file's end, and why.
    pub stopped: Option<(u64, String)>,
}

impl BadLines {
    pub const SHOWN: usize = 5;

    /// Adds those that another pass over the same log found.
    pub fn merge(&mut self, other: BadLines) {
        self.count += other.count;
        self.first.extend(other.first);
        self.first.sort();
        self.first.truncate(BadLines::SHOWN);
        self.stopped = self.stopped.take().or(other.stopped);
    }

    /// Adds those that were found after these.
    #[cfg(feature = "polars")]
    pub fn append(&mut self, later: BadLines) {
        self.count += later.count;
        self.first.extend(later.first);
        self.first.truncate(BadLines::SHOWN);
    }

    pub fn add(&mut self, line: u64, reason: impl Into<String>) {
        self.count += 1;
        if self.first.len() < BadLines::SHOWN {
            self.first.push((line, reason.into()));
        }
    }
}

/// Shares one allocation among equal names.
#[derive(Debug, Default)]
pub(crate) struct Names(HashSet<Name>);

impl Names {
    pub fn get(&mut self, text: &str) -> Name {
        if let Some(name) = self.0.get(text) {
            return name.clone();
        }
        let name = Name::from(text);
        self.0.insert(name.clone());
        name
    }

    pub fn optional(&mut self, text: Option<impl AsRef<str>>) -> Option<Name> {
        text.filter(|text| !text.as_ref().is_empty())
            .map(|text| self.get(text.as_ref()))
    }
}
