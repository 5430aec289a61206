//! A synthetic application with many sessions, billed as a cache of five minutes would.

use std::collections::HashMap;
use std::path::PathBuf;

use cachereplay::Time;
use serde_json::{Value, json};

use crate::support::Scratch;

const FIRST_SECOND: i64 = 1_780_272_000;
const TTL_SECONDS: i64 = 300;
const TENANTS: u64 = 6;
pub const MODEL: &str = "claude-sonnet-4-6";
/// The tokens that a turn usually adds, and those of each reply.
const TURN: u64 = 60;
const REPLY: u64 = 20;

#[derive(Clone)]
pub struct Call {
    pub second: i64,
    pub session: u64,
    pub turn: u64,
    pub tenant: u64,
    /// The tokens that each turn of its session adds.
    pub growth: u64,
    pub model: &'static str,
    pub read: u64,
    pub written: u64,
    /// Whether it writes at the long TTL.
    pub is_long: bool,
}

fn system_tokens(tenant: u64) -> u64 {
    1_200 + 150 * tenant
}

/// What is unusual about a fleet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Twist {
    None,
    /// People come back to a session hours later, and sessions are five times as rare.
    Returns,
    /// One session in 500 has 50 turns of 3,000 tokens.
    LargeSessions,
    /// There are 40 tenants.
    ManyTenants,
}

pub fn calls(sessions: u64) -> Vec<Call> {
    calls_with(sessions, Twist::None)
}

/// Sessions that begin a minute apart on average. One pause in six outlasts the cache.
pub fn calls_with(sessions: u64, twist: Twist) -> Vec<Call> {
    let mut random = fastrand::Rng::with_seed(7);
    let (seconds_apart, long_pause) = match twist {
        Twist::Returns => (300, 3_600..300_000),
        _ => (60, 400..1_200),
    };
    let tenants = if twist == Twist::ManyTenants {
        40
    } else {
        TENANTS
    };
    let mut calls = Vec::new();
    for session in 0..sessions {
        let tenant = random.u64(..tenants);
        let mut second = FIRST_SECOND + random.i64(0..sessions as i64 * seconds_apart);
        let (turns, growth) = match twist {
            Twist::LargeSessions if session % 500 == 0 => (50, 3_000),
            _ => (random.u64(2..10), TURN),
        };
        for turn in 0..turns {
            calls.push(Call {
                second,
                session,
                turn,
                tenant,
                growth,
                model: MODEL,
                read: 0,
                written: 0,
                is_long: false,
            });
            second += if random.u8(..6) == 0 {
                random.i64(long_pause.clone())
            } else {
                random.i64(10..200)
            };
        }
    }
    calls.sort_by_key(|call| call.second);
    bill(&mut calls, TTL_SECONDS);
    calls
}

/// At Sonnet's $0.30 for a million tokens read, $6 for as many written for an hour, and $15 for output.
#[cfg(feature = "polars")]
pub fn usd_for_an_hour(calls: &[Call]) -> f64 {
    let mut calls = calls.to_vec();
    bill(&mut calls, 3_600);
    let millionths = |it: &Call| 0.3 * it.read as f64 + (6 * it.written + 15 * REPLY) as f64;
    calls.iter().map(millionths).sum::<f64>() / 1e6
}

fn bill(calls: &mut [Call], ttl_seconds: i64) {
    let mut tenant_used = HashMap::new();
    let mut session_used = HashMap::new();
    for call in calls {
        let is_warm =
            |used: Option<i64>| used.is_some_and(|used| call.second - used <= ttl_seconds);
        let system = system_tokens(call.tenant);
        let has_system = is_warm(tenant_used.insert(call.tenant, call.second));
        call.read = match (
            is_warm(session_used.insert(call.session, call.second)),
            has_system,
        ) {
            (true, _) => system + call.growth * call.turn,
            (false, true) => system,
            (false, false) => 0,
        };
        call.written = system + call.growth * (call.turn + 1) - call.read;
    }
}

impl Call {
    pub fn time(&self) -> String {
        Time::from_unix_millis(self.second * 1_000).to_string()
    }

    fn usage(&self) -> Value {
        let long = if self.is_long { self.written } else { 0 };
        json!({
            "input_tokens": 0,
            "cache_read_input_tokens": self.read,
            "cache_creation_input_tokens": self.written,
            "cache_creation": {"ephemeral_1h_input_tokens": long},
            "output_tokens": REPLY,
        })
    }

    fn id(&self) -> String {
        format!("msg_{}_{}", self.session, self.turn)
    }
}

/// As Claude Code logs it, without prompts.
pub fn transcript(calls: &[Call], scratch: &Scratch) -> PathBuf {
    let line = |call: &Call| {
        let link = |turn| format!("{}-{turn}", call.session);
        json!({
            "type": "assistant",
            "sessionId": format!("s{}", call.session),
            "cwd": format!("/tenant-{}", call.tenant),
            "version": if call.is_long { "2.1.1" } else { "2.1.2" },
            "uuid": link(call.turn),
            "parentUuid": call.turn.checked_sub(1).map(link),
            "timestamp": call.time(),
            "message": {"id": call.id(), "model": call.model, "usage": call.usage()},
        })
    };
    scratch.lines("transcript.jsonl", calls.iter().map(line))
}

/// With the prompts, and a person for every three sessions. With a clock, nothing is ever read.
pub fn request_log(calls: &[Call], has_clock: bool, scratch: &Scratch) -> PathBuf {
    let text = |topic: String, tokens: u64| topic + &" and".repeat(tokens as usize);
    let line = |call: &Call| {
        let marker = json!({"type": "ephemeral"});
        let mut system = text(
            format!("You serve tenant {}.", call.tenant),
            system_tokens(call.tenant),
        );
        let mut usage = call.usage();
        if has_clock {
            system = format!("Current time: {}\n\n{system}", call.time());
            usage["cache_read_input_tokens"] = 0.into();
            usage["cache_creation_input_tokens"] = (call.read + call.written).into();
        }
        let mut messages = Vec::new();
        for turn in 0..=call.turn {
            let answer = json!({"role": "assistant", "content": text("Well".into(), REPLY)});
            messages.extend((turn > 0).then_some(answer));
            let question = text(format!("Question {turn} of {}", call.session), TURN - REPLY);
            messages.push(json!({"role": "user", "content": question}));
        }
        json!({
            "timestamp": call.time(),
            "session": format!("s{}", call.session),
            "user": format!("u{}", call.session / 3),
            "request": {
                "model": call.model,
                "system": [{"type": "text", "text": system, "cache_control": marker}],
                "messages": messages,
                "cache_control": marker,
            },
            "response": {"id": call.id(), "usage": usage},
        })
    };
    scratch.lines("calls.jsonl", calls.iter().map(line))
}

#[cfg(feature = "polars")]
pub fn table(calls: &[Call], has_sessions: bool, scratch: &Scratch) -> PathBuf {
    let session = if has_sessions { "session_id" } else { "note" };
    let mut text = format!(
        "timestamp,{session},project,model,uncached_input_tokens,cache_read_tokens,cache_write_tokens,output_tokens\n"
    );
    for call @ Call {
        session,
        tenant,
        model,
        read,
        written,
        ..
    } in calls
    {
        text += &format!(
            "{},s{session},tenant-{tenant},{model},0,{read},{written},{REPLY}\n",
            call.time()
        );
    }
    scratch.file("usage.csv", text)
}
