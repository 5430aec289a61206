//! A few days of a coding agent, as Claude Code transcripts: overlapping sessions that share a system
//! prefix, subagents, pauses, and now and then a rewritten history.

use fastrand::Rng;
use serde_json::json;

use super::biller::{self, Biller, Chunk};
use super::{MODEL, monday};
use crate::units::{Duration, Time, Tokens, Ttl};

const DAYS: u64 = 6;
const SESSIONS_A_DAY: u64 = 3;
const PROJECTS: [&str; 3] = ["/projects/api", "/projects/storefront", "/projects/billing"];
const MAIN_SYSTEM: Chunk = Chunk {
    id: 1,
    tokens: Tokens(18_000),
    marker: None,
};
const SUBAGENT_SYSTEM: Chunk = Chunk {
    id: 2,
    tokens: Tokens(9_000),
    marker: None,
};
const FIRST_TOKEN: Duration = Duration::from_secs(2);
/// What the API counts after the last marker.
const FRAMING: Chunk = Chunk {
    id: 3,
    tokens: Tokens(3),
    marker: None,
};

#[derive(Clone)]
struct Call {
    session: u64,
    subagent: Option<u64>,
    /// Counts the calls of its thread.
    number: u64,
    start: Time,
    human: bool,
    prompt: Vec<Chunk>,
    output: Tokens,
}

struct Writer<'a> {
    random: &'a mut Rng,
    calls: Vec<Call>,
}

impl Writer<'_> {
    fn chunk(&mut self, tokens: Tokens) -> Chunk {
        Chunk {
            id: self.random.u64(..),
            tokens,
            marker: None,
        }
    }

    /// Sends the thread's next call, which then holds the reply and has waited for it.
    fn send(&mut self, thread: &mut Call, human: bool) {
        let input = Tokens(if human {
            self.random.u64(40..400)
        } else {
            self.random.u64(200..5_000)
        });
        thread.prompt.push(self.chunk(input));
        (thread.human, thread.output) = (human, Tokens(self.random.u64(80..700)));
        self.calls.push(thread.clone());
        thread.prompt.push(self.chunk(thread.output));
        thread.number += 1;
        thread.start = thread.start + Duration::from_secs(self.random.u64(5..45));
    }

    fn session(&mut self, session: u64, start: Time) {
        let mut main = Call {
            session,
            subagent: None,
            number: 0,
            start,
            human: true,
            prompt: vec![MAIN_SYSTEM],
            output: Tokens::ZERO,
        };
        for turn in 0..self.random.u64(4..9) {
            for step in 0..self.random.u64(1..6) {
                if step > 1 && self.random.u8(..10) == 0 {
                    // The opening is summarised, or the last tool result is cleared.
                    let old = if self.random.bool() {
                        1
                    } else {
                        main.prompt.len() - 2
                    };
                    main.prompt[old] = self.chunk(Tokens(20));
                }
                self.send(&mut main, step == 0);
                if step == 0 && self.random.u8(..6) == 0 {
                    let mut helper = Call {
                        subagent: Some(turn),
                        number: 0,
                        prompt: vec![SUBAGENT_SYSTEM],
                        ..main.clone()
                    };
                    (0..self.random.u64(3..8)).for_each(|step| self.send(&mut helper, step == 0));
                    main.start = helper.start;
                }
            }
            let pause = match self.random.u8(..20) {
                0..11 => 15..240,
                11..19 => 330..2_700,
                _ => 4_000..9_000,
            };
            main.start = main.start + Duration::from_secs(self.random.u64(pause));
        }
    }
}

pub fn transcripts(random: &mut Rng, ttl: Ttl) -> String {
    let mut writer = Writer {
        random,
        calls: Vec::new(),
    };
    for session in 0..DAYS * SESSIONS_A_DAY {
        let start = monday(session / SESSIONS_A_DAY * 86_400 + writer.random.u64(..5_400));
        writer.session(session, start);
    }
    writer.calls.sort_by_key(|call| call.start);

    let mut biller = Biller::default();
    let lines = writer.calls.into_iter().map(|mut call| {
        let last = call.prompt.len() - 1;
        (call.prompt[0].marker, call.prompt[last].marker) = (Some(ttl), Some(ttl));
        call.prompt.push(FRAMING);
        let usage = biller.bill(&call.prompt, call.start, call.start + FIRST_TOKEN);
        records(&call, biller::reported(usage, call.output))
    });
    lines.collect()
}

/// The message that sets a call off, and its reply.
fn records(call: &Call, usage: serde_json::Value) -> String {
    let session = format!("demo-{:02}", call.session + 1);
    let thread = call
        .subagent
        .map_or(session.clone(), |turn| format!("{session}-{turn}"));
    let uuid = |role: &str, number: u64| format!("{thread}.{role}{number}");
    let content = if call.human {
        json!("synthetic")
    } else {
        json!([{"type": "tool_result"}])
    };
    let input = json!({
        "type": "user",
        "uuid": uuid("u", call.number),
        "parentUuid": call.number.checked_sub(1).map(|before| uuid("a", before)),
        "timestamp": call.start,
        "message": {"content": content},
    });
    let reply = json!({
        "type": "assistant",
        "uuid": uuid("a", call.number),
        "parentUuid": input["uuid"],
        "timestamp": call.start + FIRST_TOKEN,
        "sessionId": session,
        "isSidechain": call.subagent.is_some(),
        "agentId": call.subagent.map(|_| &thread),
        "cwd": PROJECTS[call.session as usize % PROJECTS.len()],
        "message": {"id": format!("msg_{}", uuid("", call.number)), "model": MODEL, "usage": usage},
    });
    format!("{input}\n{reply}\n")
}
