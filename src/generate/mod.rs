//! Synthetic traffic. It is billed by a plain cache model of its own, so that the samples can test
//! the real one.

mod applications;
pub(crate) mod biller;
mod coding_agent;
mod request_log;

use fastrand::Rng;

use crate::units::{Duration, Time, Ttl};

const MODEL: &str = "claude-sonnet-4-6";

/// Synthetic traffic to try things on. It displays as its name, and is parsed from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Sample {
    /// Transcripts of a coding agent.
    CodingAgent,
    /// A request log with a clock in its prefix.
    SupportBot,
    /// The same without the clock.
    SupportBotFixed,
    /// A log that names its layers.
    LayeredAgent,
    /// Requests that each start a conversation.
    WebhookWorker,
}

impl Sample {
    /// The seed of the traffic that [`Loader::read_sample`](crate::Loader::read_sample) reads.
    pub const SEED: u64 = 1;

    /// What it holds, in a line.
    pub fn about(self) -> &'static str {
        match self {
            Sample::CodingAgent => {
                "Claude Code transcripts, with subagents, pauses and rewritten history"
            }
            Sample::SupportBot => "A request log with a clock on top of the system prompt",
            Sample::SupportBotFixed => "The same traffic without the clock",
            Sample::LayeredAgent => "A layered log with memory writes and subagents",
            Sample::WebhookWorker => "One-shot requests that open with a large scaffold",
        }
    }

    /// How the ids in its file begin, as JSON. No real log has such ids.
    pub(crate) fn id_prefix(self) -> String {
        match self {
            Sample::CodingAgent => r#""uuid":"demo-"#.to_owned(),
            _ => format!(r#""id":"msg_{self}-"#),
        }
    }

    pub(crate) fn file_name(self) -> String {
        format!("{self}.jsonl")
    }

    /// The sample as it stands in `datasets/`.
    pub(crate) fn standard(self) -> String {
        self.write(Sample::SEED, Ttl::Short)
    }

    /// The seed alone decides the traffic; `ttl` changes only its markers and bills.
    pub(crate) fn write(self, seed: u64, ttl: Ttl) -> String {
        let random = &mut Rng::with_seed(seed);
        let calls = match self {
            Sample::CodingAgent => return coding_agent::transcripts(random, ttl),
            Sample::SupportBot => applications::support_bot(random, true),
            Sample::SupportBotFixed => applications::support_bot(random, false),
            Sample::LayeredAgent => applications::layered_agent(random),
            Sample::WebhookWorker => applications::webhook_worker(random),
        };
        request_log::write(calls, &self.to_string(), ttl)
    }
}

/// Some seconds after nine in the morning of Monday, 1 June 2026, in UTC.
fn monday(seconds: u64) -> Time {
    Time::from_unix(1_780_304_400.0) + Duration::from_secs(seconds)
}
