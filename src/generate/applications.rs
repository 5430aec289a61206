//! Three applications, each with a common flaw in how it lays out its prompts.

use fastrand::Rng;

use super::monday;
use super::request_log::{Call, Message, System, size};
use crate::units::{Duration, Tokens};

const WORDS: [&str; 16] = [
    "order", "refund", "parcel", "invoice", "check", "before", "the", "every", "answer", "label",
    "policy", "with", "ticket", "delivery", "when", "report",
];
const LINE_BYTES: usize = 100;

/// Filler of about so many tokens, in lines.
fn prose(random: &mut Rng, tokens: u64) -> String {
    let mut lines = vec![String::new()];
    while lines.iter().map(|line| size(line)).sum::<Tokens>() < Tokens(tokens) {
        match lines.last_mut().filter(|line| line.len() < LINE_BYTES) {
            Some(line) => line.extend([WORDS[random.u32(..WORDS.len() as u32) as usize], " "]),
            None => lines.push(String::new()),
        }
    }
    lines
        .iter()
        .map(|line| line.trim_end())
        .collect::<Vec<_>>()
        .join("\n")
}

fn opening(session: String, start: u64) -> Call {
    let system = System::Text(String::new());
    Call {
        start: monday(start),
        session,
        agent: "main".to_owned(),
        system,
        messages: Vec::new(),
        output: Tokens(30),
    }
}

/// Sends the thread's messages and `message`. The thread then holds `reply`, and has waited for it.
fn exchange(thread: &mut Call, message: Message, reply: Message, wait: u64, calls: &mut Vec<Call>) {
    thread.messages.push(message);
    calls.push(thread.clone());
    thread.messages.push(reply);
    thread.start = thread.start + Duration::from_secs(wait);
}

/// A request, a tool call with a large result, and an answer.
fn work(thread: &mut Call, random: &mut Rng, calls: &mut Vec<Call>) {
    let id = format!("{:x}", random.u32(..));
    exchange(
        thread,
        Message::Human(prose(random, 5)),
        Message::Use(id.clone()),
        8,
        calls,
    );
    let result = Message::Result(id, Tokens(random.u64(4_000..7_000)));
    exchange(
        thread,
        result,
        Message::Reply(prose(random, 5)),
        random.u64(20..120),
        calls,
    );
}

/// Twelve short chats in an hour, under one long policy.
pub fn support_bot(random: &mut Rng, with_clock: bool) -> Vec<Call> {
    let policy = format!(
        "You answer the customers of a synthetic shop.\n\n# Policy\n{}",
        prose(random, 1_400)
    );
    let mut calls = Vec::new();
    for chat in 0..12 {
        let mut thread = opening(
            format!("chat-{:02}", chat + 1),
            chat * 200 + random.u64(..90),
        );
        for _ in 0..random.u8(3..6) {
            let clock = if with_clock {
                format!("Current time: {}\n", thread.start)
            } else {
                String::new()
            };
            thread.system = System::Text(clock + &policy);
            let question = Message::Human(prose(random, 20));
            let answer = Message::Reply(prose(random, 30));
            exchange(
                &mut thread,
                question,
                answer,
                random.u64(20..120),
                &mut calls,
            );
        }
    }
    calls
}

/// An agent that puts what changes before what does not, shows each memory write at once, and gives
/// its subagents a prompt of their own.
pub fn layered_agent(random: &mut Rng) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut writes = 0;
    for session in 0..6 {
        let mut main = opening(
            format!("task-{}", session + 1),
            session * 700 + random.u64(..200),
        );
        let layers = |identity: &str, writes: u32| {
            System::Layers(vec![
                ("identity", identity.to_owned(), 2_500),
                ("environment", format!("environment-{session}"), 150),
                ("memory", format!("memory-{writes}"), 900),
                ("skills", "skills".to_owned(), 4_000),
                ("context", "context".to_owned(), 6_000),
            ])
        };
        for turn in 0..8 {
            writes += u32::from(turn % 3 == 2);
            main.system = layers("identity", writes);
            work(&mut main, random, &mut calls);
            if turn == 1 {
                let agent = "subagent".to_owned();
                let system = layers("helper", writes);
                let mut helper = Call {
                    agent,
                    system,
                    messages: Vec::new(),
                    ..main.clone()
                };
                work(&mut helper, random, &mut calls);
                main.start = helper.start;
            }
        }
    }
    calls
}

/// A worker whose one message is a long, fixed instruction followed by a short event.
pub fn webhook_worker(random: &mut Rng) -> Vec<Call> {
    let scaffold = prose(random, 1_800);
    let mut start = 0;
    let event = |number| {
        start += random.u64(10..150);
        Call {
            system: System::Text("You sort the events of a synthetic shop.".to_owned()),
            messages: vec![Message::Human(format!(
                "{scaffold}\nEvent {number}: {}",
                prose(random, 20)
            ))],
            ..opening(format!("event-{number:02}"), start)
        }
    };
    (1..=30).map(event).collect()
}
