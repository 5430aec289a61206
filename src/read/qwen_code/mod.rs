//! Qwen Code's chats. Its `api_response` events are the bill: they cover subagents and compactions
//! too. The usage on a reply, and in a subagent's own file, repeats them.

mod line;

use foldhash::HashMap;
use line::{Call, Event, What};

use super::conversation::{Conversation, note_not_recorded, start_before};
use super::drift::{Tested, version_numbers};
use super::json::{self, Keys};
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Record, lines};
use crate::trace::Name;
use crate::units::{Duration, Usage};

pub(super) const FORMAT: Format = Format {
    name: "qwen-code",
    detector: Detector::Keys(recognises),
    read,
    default_locations: &[
        HOME,
        DefaultLocation {
            variable: Some("QWEN_RUNTIME_DIR"),
            ..HOME
        },
    ],
};

const HOME: DefaultLocation = DefaultLocation {
    variable: Some("QWEN_HOME"),
    default: ".qwen",
    inside: "projects/*/chats",
};

const TESTED: Tested = Tested {
    name: "Qwen Code",
    version: "0.24.4",
    far: &[1, 10],
};

const NO_WRITES: &str = "Qwen Code logs no cache writes, so they are priced as uncached input, \
    which is too low where a provider charges more for them";
const TAKEN_AS_WRITTEN: &str = "Qwen Code logs no cache writes. It marks the end of each prompt to \
    Claude, so all that such a call did not read is priced as a short write";
/// The first version that is known to count Anthropic's writes in the prompt. 0.15.10 does not.
const COUNTS_WRITES: [u32; 3] = [0, 21, 2];
const WRITES_LEFT_OUT: &str = "Qwen Code before 0.21.2 may leave Anthropic's cache writes out of \
    its counts altogether, so its prompts and costs may be far too low";

/// Claude Code's lines have `parentUuid` too.
fn recognises(keys: &Keys<'_>) -> bool {
    keys.has("parentUuid")
        && (keys.has("systemPayload")
            || keys.inside("message").has("parts")
            || keys.text("provenance").as_deref() == Some("real_user"))
}

#[derive(Default)]
struct Chat {
    log: Log,
    /// By session and subagent.
    threads: HashMap<(Name, Option<Name>), Conversation>,
    /// The index of the main thread's latest record.
    latest: Option<usize>,
    /// Whether any call read the cache. None does if the user has turned the markers off.
    has_reads: bool,
}

impl Chat {
    fn add(&mut self, line: u64, event: Event) {
        let subagent = match &event.what {
            What::Response(call) => call.response.subagent(),
            _ => None,
        };
        let is_main = subagent.is_none();
        let thread = self.threads.entry((event.session, subagent));
        let thread = thread.or_insert_with_key(|(session, subagent)| {
            Conversation::new(
                FORMAT.name,
                session.clone(),
                subagent.clone(),
                event.project,
            )
        });
        let log = &mut self.log;
        match event.what {
            What::HumanMessage => thread.turn = true,
            What::Compaction => thread.compacted = true,
            What::ToolResults(results) => {
                if let Some(latest) = self.latest {
                    log.records[latest].tool_results.extend(results);
                }
            }
            What::Response(call) | What::Reply(call) if call.usage == Usage::default() => {
                log.unlogged.add("some of Qwen Code's replies", 1);
            }
            What::Response(call) | What::Reply(call) => {
                let record = call.record(line, thread);
                let (usage, lost) = call.with_writes(self.has_reads);
                if call.response.prompt_id.starts_with("compress-") {
                    log.records.push(record.standalone(Bill::of(usage)));
                } else {
                    if is_main {
                        self.latest = Some(log.records.len());
                    }
                    log.records.push(thread.call(record, usage));
                }
                note_not_recorded(log, lost);
                let version = call.version.as_deref().unwrap_or_default();
                log.drift.check_version(&TESTED, version);
            }
        }
    }
}

impl Call {
    fn record(&self, line: u64, thread: &Conversation) -> Record {
        let response = &self.response;
        let length = |millis: f64| Duration::from_millis(millis as u64);
        let start = start_before(self.end, length(response.duration_ms));
        Record {
            id: response.response_id.as_deref().map(Box::from),
            version: self.version.clone(),
            time: Some(start),
            first_token: response.ttft_ms.map(|wait| start + length(wait)),
            end: Some(self.end),
            ..thread.record(line, response.model.as_deref().unwrap_or_default().into())
        }
    }

    /// The call's usage with the writes that can be told, and what to say of them. Left as uncached,
    /// Claude's writes would pass for tokens that no marker covers.
    fn with_writes(&self, is_caching: bool) -> (Usage, &'static str) {
        let is_anthropic = self.response.auth_type.as_deref() == Some("anthropic");
        let model = self.response.model.as_deref().unwrap_or_default();
        let version = self.version.as_deref().unwrap_or_default();
        let mut usage = self.usage;
        let lost = if is_anthropic && version_numbers(version).lt(COUNTS_WRITES) {
            WRITES_LEFT_OUT
        } else if is_anthropic && is_caching && model.contains("claude") {
            usage.write_short = std::mem::take(&mut usage.uncached);
            TAKEN_AS_WRITTEN
        } else {
            NO_WRITES
        };
        (usage, lost)
    }
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut chat = Chat::default();
    let parse_line = |text: &[u8], sink: &mut lines::Sink<Event>| {
        json::each_skimmed(text, context.strict, |line| {
            if let Some(event) = line::parse(line, &mut sink.names)? {
                sink.push(event);
            }
            Ok(())
        })
    };
    let events: Vec<_> = lines::events(input, &mut chat.log.bad_lines, parse_line).collect();
    // The replies stand in for the events only in a chat that has none.
    let has_responses = events
        .iter()
        .any(|it| matches!(it.1.what, What::Response(_)));
    chat.has_reads = events.iter().any(
        |(_, event)| matches!(&event.what, What::Response(call) if !call.usage.read.is_zero()),
    );
    for (line, event) in events {
        if !(has_responses && matches!(event.what, What::Reply(_))) {
            chat.add(line, event);
        }
    }
    if !chat.log.records.is_empty() {
        let kind = "Qwen Code's side queries and suggestions";
        chat.log.unlogged.add_uncounted(kind);
    }
    chat.log
}
