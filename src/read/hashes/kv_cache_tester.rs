//! kv-cache-tester's traces: a document for each session. Its hash ids hold for the session and its
//! subagents, and are dropped as soon as it is read.

use std::sync::Arc;

use serde::Deserialize;

use super::{Prefixes, after_start, bill, no_cache_counts};
use crate::read::documents::{self, Found};
use crate::read::json::{self, ParseError, Text};
use crate::read::record::Names;
use crate::read::usage::Count;
use crate::read::{Context, Detector, Format, Input, Log, Prompt, Record, Shares};
use crate::trace::{Agent, Evidence, Thread};
use crate::units::Tokens;
use crate::warning::{Warning, WarningKind};

pub(in crate::read) const FORMAT: Format = Format {
    name: "kv-cache-tester",
    detector: Detector::Keys(|keys| keys.has("block_size") && keys.has("requests")),
    read,
    default_locations: &[],
};

#[derive(Deserialize)]
#[serde(expecting = "a session")]
struct Session<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    block_size: Count,
    hash_id_scope: Option<Text<'a>>,
    #[serde(default)]
    tool_tokens: Count,
    #[serde(default)]
    system_tokens: Count,
    requests: Vec<Entry<'a>>,
}

/// A request, or a subagent with `requests` of its own. Times are in seconds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry<'a> {
    t: f64,
    #[serde(borrow)]
    model: Option<Text<'a>>,
    r#in: Option<Count>,
    out: Count,
    hash_ids: Vec<u64>,
    input_types: Vec<Text<'a>>,
    ttft: Option<f64>,
    api_time: Option<f64>,

    requests: Option<Vec<Entry<'a>>>,
    tool_tokens: Count,
    system_tokens: Count,
}

/// A request with what it takes from the agent that made it.
struct Call<'a> {
    entry: Entry<'a>,
    thread: Arc<Thread>,
    system: Tokens,
}

fn flatten<'a>(
    entries: Vec<Entry<'a>>,
    thread: &Arc<Thread>,
    system: Tokens,
    calls: &mut Vec<Call<'a>>,
) {
    for mut entry in entries {
        let Some(mut inner) = entry.requests.take() else {
            calls.push(Call {
                entry,
                thread: thread.clone(),
                system,
            });
            continue;
        };
        // A subagent's clock starts again at 0, but some converters keep the session's.
        if inner.first().is_some_and(|first| first.t < entry.t) {
            inner.iter_mut().for_each(|request| request.t += entry.t);
        }
        let branch = Some(format!("subagent at {}", calls.len()).into());
        let subagent = Arc::new(Thread {
            agent: Agent::Subagent,
            branch,
            ..Thread::clone(thread)
        });
        flatten(
            inner,
            &subagent,
            entry.tool_tokens.0 + entry.system_tokens.0,
            calls,
        );
    }
}

/// A session's requests, whose indices count from its first.
struct Records {
    records: Vec<Record>,
    has_global_ids: bool,
}

fn records(session: Session<'_>) -> Result<Records, ParseError> {
    let id = &*session.id;
    let block = session.block_size.0;
    if block.is_zero() {
        return Err("`block_size` is 0".into());
    }
    let thread = Arc::new(Thread::new(FORMAT.name, Evidence::Structure, id.into()));
    let mut calls = Vec::new();
    flatten(
        session.requests,
        &thread,
        session.tool_tokens.0 + session.system_tokens.0,
        &mut calls,
    );
    calls.sort_by(|a, b| a.entry.t.total_cmp(&b.entry.t));

    let mut prefixes = Prefixes::default();
    let mut names = Names::default();
    let mut records = Vec::new();
    for (
        index,
        Call {
            entry,
            thread,
            system,
        },
    ) in calls.into_iter().enumerate()
    {
        let size = entry
            .r#in
            .ok_or_else(|| format!("the request at {} s has no `in`", entry.t))?
            .0;
        let shares = prefixes.add(index, &entry.hash_ids, block, size);
        let after = |seconds: f64| after_start(entry.t + seconds);
        records.push(Record {
            id: Some(format!("{id}:{}", index + 1).into()),
            start: Some(after(0.0)),
            first_token: entry.ttft.map(after),
            end: entry.api_time.map(after),
            bill: Some(bill(size, entry.out.0)),
            turn: entry
                .input_types
                .iter()
                .all(|kind| &**kind != "tool_result"),
            prompt: Prompt::Shares(Shares {
                system: system - Tokens(system.0 % block.0),
                ..shares
            }),
            ..Record::new(0, thread, names.get(&entry.model.unwrap_or_default()))
        });
    }
    Ok(Records {
        records,
        has_global_ids: session.hash_id_scope.as_deref() == Some("global"),
    })
}

fn parse<'a>(text: &'a [u8], found: &mut Found<'a, Records>) -> Result<(), ParseError> {
    json::each(text, |session| {
        records(session).map(|records| found.push(records))
    })
    .map_err(documents::lost)
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut log = Log::default();
    for (line, session) in documents::events(input, &mut log.bad_lines, parse) {
        let offset = log.records.len();
        for mut record in session.records {
            if let Prompt::Shares(Shares {
                with: Some(index), ..
            }) = &mut record.prompt
            {
                *index += offset;
            }
            log.records.push(Record { line, ..record });
        }
        if session.has_global_ids {
            log.warn(Warning::new(
                WarningKind::HashScope,
                "hash ids of global scope are matched within each session only, so reads are a lower bound",
            ));
        }
    }
    log.warn(no_cache_counts());
    log
}
