//! A task's `ui_messages.json`, as Cline wrote it before it had sessions, and as its fork Roo Code
//! does: a list of what the user saw, with an entry for each call. It names no version.

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::folder::Folder;
use super::models::{Model, Models};
use super::{FORMAT as SESSIONS, HOME};
use crate::read::conversation::{Conversation, note_unsplit_writes};
use crate::read::json::{self, Keys, ParseError, Text};
use crate::read::record::Refusal;
use crate::read::usage::{Count, inclusive};
use crate::read::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Record, stated};
use crate::trace::Name;
use crate::units::{Time, Usage};
use crate::warning::{Warning, WarningKind};

pub(in crate::read) const FORMAT: Format = Format {
    name: "tasks of Cline and Roo Code",
    detector: Detector::Head(|input, _| {
        let first = input.head.trim_ascii_start().strip_prefix(b"[");
        first
            .map(Keys::of)
            .is_some_and(|keys| keys.has("ts") && keys.has("type") && keys.has("say"))
    }),
    read,
    default_locations: &[
        DefaultLocation {
            inside: "data/tasks/*/ui_messages.json",
            ..HOME
        },
        in_vs_code("Code/User/globalStorage/saoudrizwan.claude-dev/tasks/*/ui_messages.json"),
        in_vs_code("Code/User/globalStorage/rooveterinaryinc.roo-cline/tasks/*/ui_messages.json"),
    ],
};

const fn in_vs_code(inside: &'static str) -> DefaultLocation {
    let (variable, default) = if cfg!(windows) {
        (Some("APPDATA"), "AppData/Roaming")
    } else if cfg!(target_os = "macos") {
        (None, "Library/Application Support")
    } else {
        (Some("XDG_CONFIG_HOME"), ".config")
    };
    DefaultLocation {
        variable,
        default,
        inside,
    }
}

const ASSUMED_INCLUSIVE: &str = "some tasks of Cline or Roo Code do not show whether `tokensIn` \
    includes the cached tokens. It was taken to, since it is never less than they are";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an entry of a task")]
struct Entry<'a> {
    ts: Time,
    #[serde(borrow)]
    say: Option<Text<'a>>,
    text: Option<Text<'a>>,
    /// Roo Code has none of these three.
    model_info: Option<Model>,
    conversation_history_index: Option<IgnoredAny>,
    conversation_history_deleted_range: Option<[f64; 2]>,
}

/// The JSON in the text of a call, or of a sum of calls.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Counts {
    tokens_in: Option<Count>,
    tokens_out: Count,
    cache_reads: Count,
    cache_writes: Count,
    cost: Value,
    /// Only Roo Code has it.
    api_protocol: Option<Name>,
}

/// Who counted `tokensIn`: Roo Code for a protocol, or Cline for a provider.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Counter {
    protocol: Option<Name>,
    provider: Option<Name>,
}

impl Counter {
    /// Whether `tokensIn` includes the cached tokens, where it is never less than they are. Roo Code
    /// once left them out for Anthropic, but then the first cached call shows it.
    fn is_inclusive(&self) -> Option<bool> {
        match self.provider.as_deref() {
            Some("anthropic" | "openrouter") => Some(false),
            Some("openai") => Some(true),
            _ => self.protocol.is_some().then_some(true),
        }
    }
}

struct Task {
    log: Log,
    thread: Conversation,
    models: Models,
    deleted: Option<[f64; 2]>,
    /// The protocol of the latest call, which a sum does not name.
    protocol: Option<Name>,
    /// The counter of each record. Until the task ends, `tokensIn` stands as its uncached input.
    counters: Vec<Counter>,
}

impl Task {
    fn add(&mut self, entry: Entry<'_>) -> Result<(), ParseError> {
        let deleted = entry.conversation_history_deleted_range;
        self.thread.compacted |= deleted > self.deleted;
        self.deleted = deleted;
        match entry.say.as_deref().unwrap_or_default() {
            "task" | "user_feedback" => self.thread.turn = true,
            "sliding_window_truncation" => self.thread.compacted = true,
            "condense_context" => {
                self.thread.compacted = true;
                self.log.unlogged.add("Roo Code's compactions", 1);
            }
            "api_req_started" => self.add_call(entry, false)?,
            // These sum the calls that a restored checkpoint removed, or those of subagents.
            "deleted_api_reqs" | "api_req_deleted" | "subagent_usage" => {
                self.add_call(entry, true)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_call(&mut self, entry: Entry<'_>, is_sum: bool) -> Result<(), ParseError> {
        let counts: Counts = json::lenient(entry.text.as_deref().unwrap_or("{}"))?;
        // A request that was refused, or is still running, has no counts.
        let Some(Count(input)) = counts.tokens_in else {
            return Ok(());
        };
        let usage = Usage {
            uncached: input,
            read: counts.cache_reads.0,
            write_short: counts.cache_writes.0,
            output: counts.tokens_out.0,
            ..Usage::default()
        };
        if usage == Usage::default() {
            let kind = "some replies in the tasks of Cline or Roo Code";
            self.log.unlogged.add(kind, usize::from(!is_sum));
            return Ok(());
        }
        let model = entry.model_info.unwrap_or_else(|| self.models.at(entry.ts));
        self.protocol = counts.api_protocol.or(self.protocol.take());
        self.counters.push(Counter {
            protocol: self.protocol.clone(),
            provider: model.model_provider_id.clone(),
        });
        let record = Record {
            id: Some(format!("{}@{}", model.model_id, entry.ts).into()),
            provider: model.model_provider_id,
            time: Some(entry.ts),
            stated_usd: counts.cost.as_f64().and_then(stated::dollars),
            ..self.thread.record(1, model.model_id)
        };
        self.log.aggregated_rows += usize::from(is_sum);
        self.log.records.push(if is_sum {
            record.standalone(Bill::of(usage))
        } else {
            self.thread.call(record, usage)
        });
        Ok(())
    }

    /// Takes the cached tokens out of each input count that holds them. One count that is less than
    /// its cached tokens proves that its counter leaves them out.
    fn finish(self) -> Log {
        let mut log = self.log;
        let bills = log.records.iter_mut().flat_map(|record| &mut record.bill);
        let bills: Vec<_> = bills.zip(&self.counters).collect();
        let exclusive: HashSet<&Counter> = bills
            .iter()
            .filter(|(bill, _)| bill.usage.uncached < bill.usage.cached())
            .map(|&(_, counter)| counter)
            .collect();
        let mut is_assumed = false;
        for (bill, counter) in bills {
            if exclusive.contains(counter) || counter.is_inclusive() == Some(false) {
                continue;
            }
            is_assumed |= counter.is_inclusive().is_none() && !bill.usage.cached().is_zero();
            bill.usage = inclusive(bill.usage.uncached, bill.usage).unwrap_or(bill.usage);
            if let Some(sum) = &mut bill.extra_usage {
                **sum = bill.usage;
            }
        }
        if is_assumed {
            log.warn(Warning::new(WarningKind::InputMeaning, ASSUMED_INCLUSIVE));
        }
        log
    }
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let folder = Folder::of(&input);
    let session = folder.name().unwrap_or_else(|| input.stem());
    let text = input.whole().map_err(|cause| cause.to_string());
    let log = text.and_then(|text| read_task(&text, session, &folder).map_err(|bad| bad.reason));
    log.unwrap_or_else(|reason| Log::refused(Refusal::Unreadable(reason)))
}

fn read_task(text: &[u8], session: Name, folder: &Folder) -> Result<Log, ParseError> {
    let entries: Vec<&RawValue> = serde_json::from_slice(text)?;
    let entries = entries.into_iter().map(|it| serde_json::from_str(it.get()));
    let entries: Vec<Result<Entry<'_>, _>> = entries.collect();
    let is_clines =
        |it: &Entry<'_>| it.conversation_history_index.is_some() || it.model_info.is_some();
    let (client, title, models) = if entries.iter().flatten().any(is_clines) {
        let models = Models::of_cline(folder).unwrap_or_default();
        (SESSIONS.name, "Cline", Models::Cline(models))
    } else {
        let models = Models::of_roo(folder).unwrap_or_default();
        ("roo-code", "Roo Code", Models::Roo(models))
    };
    let mut task = Task {
        log: Log::default(),
        thread: Conversation::new(client, session, None, None),
        models,
        deleted: None,
        protocol: None,
        counters: Vec::new(),
    };
    for (entry, number) in entries.into_iter().zip(1..) {
        if let Err(bad) = entry.map_err(ParseError::from).and_then(|it| task.add(it)) {
            // The clients write the whole list on one line.
            let reason = format!("entry {number}: {}", bad.unplaced().reason);
            task.log.bad_lines.add(1, reason);
        }
    }
    let mut log = task.finish();
    note_unsplit_writes(&mut log, title);
    Ok(log)
}
