//! Sharing the prompt side of the bill among the things that fill the prompts.
//!
//! Each prompt is a chain of parts. [`bodies`] names the parts of logged prompts, [`growth`] makes
//! parts from the bills of the others, and [`charges`] gives each part its share of every bill.

mod bodies;
mod charges;
mod growth;

use std::cmp::Reverse;
use std::fmt;

use charges::{Charge, Charges};
use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::analysis::Selection;
use crate::analysis::what_if::AsRecorded;
use crate::trace::{BlockId, Chains, Evidence, Name, Node, Request, RequestId};
use crate::units::{Money, Time, Tokens};

const DEAREST_RESULTS: usize = 10;

/// Where some tokens of a prompt came from. It displays as its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// The system prompt and the tools' definitions. Bills alone cannot part them from the first message.
    System,
    Messages,
    /// The model's own text, reasoning and tool calls.
    Replies,
    /// What a compaction left, beyond the conversation's first prompt.
    Summaries,
    Tool(Name),
    McpServer(Name),
    /// The results of tools that the logs do not name.
    ToolResults,
    Unknown,
}

impl Source {
    /// The clients call a tool of an MCP server `mcp__SERVER__TOOL`.
    fn of_tool(tool: Option<&Name>) -> Source {
        let Some(tool) = tool else {
            return Source::ToolResults;
        };
        match tool.strip_prefix("mcp__") {
            Some(rest) => Source::McpServer(rest.split("__").next().unwrap_or(rest).into()),
            None => Source::Tool(tool.clone()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::System => f.write_str("system"),
            Source::Messages => f.write_str("messages"),
            Source::Replies => f.write_str("replies"),
            Source::Summaries => f.write_str("summaries"),
            Source::Tool(name) => write!(f, "tool:{name}"),
            Source::McpServer(name) => write!(f, "mcp:{name}"),
            Source::ToolResults => f.write_str("tool_results"),
            Source::Unknown => f.write_str("unknown"),
        }
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceCost {
    pub key: Source,
    /// Its tokens, counted at every request that sent them.
    pub tokens: Tokens,
    pub usd: Money,
    /// The part of `usd` that paid for reading it from the cache.
    pub read_usd: Money,
}

/// One tool result, and what carrying it cost.
#[derive(Clone, Debug, Serialize)]
pub struct DearResult {
    pub tool: Option<Name>,
    /// The first request that sent it.
    pub request: Box<str>,
    pub session: Name,
    pub start: Option<Time>,
    pub size: Tokens,
    /// How many requests sent it.
    pub requests: usize,
    pub usd: Money,
}

pub(super) struct Shares {
    pub sources: Vec<SourceCost>,
    pub dearest_results: Vec<DearResult>,
    pub output_usd: Money,
    pub simulated_requests: usize,
}

/// What a block of a prompt is.
#[derive(Clone)]
enum Part {
    Of(Source),
    /// A tool's result, or what a trimmed prompt keeps of the result in block `whole`.
    Result {
        tool: Option<Name>,
        whole: BlockId,
    },
}

pub(super) fn share_bill(selection: &Selection<'_>, baseline: &AsRecorded) -> Shares {
    let trace = selection.trace;
    let has_body = |request: &Request| trace.thread(request).evidence == Evidence::Content;
    let grown = growth::Prompts::of(trace);
    let mut output_usd = Money::ZERO;
    let mut simulated_requests = 0;
    let mut tally = Tally::default();
    // A charge for one token cannot take a fraction, so requests of one weight are charged together.
    let weight = |&id: &RequestId| trace.weight(id);
    let mut ids = selection.indices.clone();
    ids.sort_by_key(|id| weight(id).map(f64::to_bits));
    for alike in ids.chunk_by(|a, b| weight(a) == weight(b)) {
        let mut of_bodies = Charges::new(&trace.chains);
        let mut of_growth = Charges::new(&grown.chains);
        let mut unknown = Charge::default();
        for &id in alike {
            let request = &trace.requests[id];
            let bill = selection.bill_with_cache_counts(request);
            simulated_requests += usize::from(bill.is_none());
            let bill = bill.unwrap_or(baseline.ledger.rows[id].usage);
            let rates = selection.rates(request).unwrap_or_default();
            output_usd += selection.weighed(id, rates.output * bill.output);
            // A server's inner calls, or a row that sums many calls, have prompts that no log shows.
            let own = bill - request.extra_usage.as_deref().copied().unwrap_or_default();
            unknown += Charge::of(bill - own, rates);
            unknown += if has_body(request) {
                of_bodies.add(id, request.prompt, own, rates)
            } else {
                of_growth.add(id, grown.prompt(id), own, rates)
            };
        }
        tally.weight = weight(&alike[0]);
        tally.charge(Source::Unknown, unknown);
        tally.add(of_bodies, selection, |node| {
            bodies::part(node, &trace.chains)
        });
        tally.add(of_growth, selection, |node| grown.part(node));
    }

    let charged = tally.sources.into_iter();
    let mut sources: Vec<SourceCost> = charged
        .filter(|(_, charge)| !charge.tokens.is_zero())
        .map(|(key, charge)| SourceCost {
            key,
            tokens: charge.tokens,
            usd: charge.usd,
            read_usd: charge.read_usd,
        })
        .collect();
    sources.sort_by_key(|it| (Reverse((it.usd, it.tokens)), it.key.clone()));
    let mut dearest_results = tally.results;
    dearest_results.sort_by_key(|result| Reverse(result.usd));
    dearest_results.truncate(DEAREST_RESULTS);
    Shares {
        sources,
        dearest_results,
        output_usd,
        simulated_requests,
    }
}

#[derive(Default)]
struct Tally {
    sources: HashMap<Source, Charge>,
    results: Vec<DearResult>,
    /// That of the requests whose charges come next.
    weight: Option<f64>,
}

impl Tally {
    fn charge(&mut self, source: Source, charge: Charge) {
        *self.sources.entry(source).or_default() +=
            self.weight.map_or(charge, |it| charge.times(it));
    }

    fn add(
        &mut self,
        charges: Charges<'_>,
        selection: &Selection<'_>,
        part_at: impl Fn(Node) -> Part,
    ) {
        let chains: &Chains = charges.chains;
        let mut results: HashMap<BlockId, (Option<Name>, Charge)> = HashMap::default();
        for (node, charge) in charges.by_node() {
            let source = match part_at(node) {
                Part::Of(source) => source,
                Part::Result { tool, whole } => {
                    let source = Source::of_tool(tool.as_ref());
                    results.entry(whole).or_insert((tool, Charge::default())).1 += charge;
                    source
                }
            };
            self.charge(source, charge);
        }
        let mut results = Vec::from_iter(results);
        results.retain(|(_, (_, charge))| charge.usd > Money::ZERO);
        results.sort_unstable_by_key(|&(block, (_, it))| (Reverse(it.usd), it.first, block));
        for (block, (tool, charge)) in results.into_iter().take(DEAREST_RESULTS) {
            let Some(first) = charge.first else { continue };
            let request = &selection.trace.requests[first];
            let size = chains.block(block).tokens;
            self.results.push(DearResult {
                tool,
                request: request.id.clone(),
                session: selection.trace.thread(request).session.clone(),
                start: request.billed_at,
                size,
                requests: charge.tokens.share_of(size).unwrap_or(0.0).ceil() as usize,
                usd: charge.usd,
            });
        }
    }
}
