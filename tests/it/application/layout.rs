//! Sending an application's calls in some layout: the requests, and what they are billed.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::biller::{Biller, tokens};
use super::{Application, Call, PROJECTS, Rate, Section};

const MODEL: &str = "claude-sonnet-4-6";
/// 2026-06-01 at midnight.
const START: u64 = 1_780_272_000;

/// Where sections are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    System,
    /// After the person's message, whenever they have changed. They stay in the history.
    Turn,
    /// After the last marker, in one request only.
    Tail,
}

/// Either way, the system prompt and the last message are marked.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// The system prompt is one string, with the sections in the application's order.
    AsWritten,
    /// Sections are in order of rate, with a marker after those that never change. Those that change
    /// with each request are at the tail.
    Tiered { each_turn: Place },
}

/// What sending the calls came to.
pub struct Sent {
    pub usd: f64,
    /// The request log.
    pub log: Vec<Value>,
    /// The same as a layered log, with no text and no messages.
    pub hashed: Vec<Value>,
}

/// The messages of a session so far, each as its role and blocks.
#[derive(Default)]
struct Conversation {
    messages: Vec<(&'static str, Vec<Value>)>,
    sent_with_turn: String,
}

impl Layout {
    pub fn place(self, rate: Rate) -> Place {
        match (self, rate) {
            (Layout::Tiered { each_turn }, Rate::Turn) => each_turn,
            (Layout::Tiered { .. }, Rate::Request) => Place::Tail,
            _ => Place::System,
        }
    }

    /// The blocks of a call's system prompt.
    fn system(self, call: &Call) -> Vec<Value> {
        let mut sections = self.sections_at(Place::System, call);
        let mut stable = 0;
        if let Layout::Tiered { .. } = self {
            sections.sort_by_key(|section| section.rate);
            stable = sections.partition_point(|section| section.rate == Rate::Never);
        }
        let blocks = [&sections[..stable], &sections[stable..]];
        let blocks = blocks.into_iter().filter(|sections| !sections.is_empty());
        blocks.map(|it| marked(text(joined(it)))).collect()
    }

    fn sections_at(self, place: Place, call: &Call) -> Vec<&Section> {
        let sections = call.sections.iter();
        sections.filter(|it| self.place(it.rate) == place).collect()
    }
}

impl Application {
    pub fn send(&self, layout: Layout) -> Sent {
        self.send_through(layout, |body, _| body)
    }

    /// Hands each body and its session to `on_the_way`, and sends what that gives. The application
    /// never learns of it, and goes on from its own history.
    pub fn send_through(&self, layout: Layout, on_the_way: impl Fn(Value, &str) -> Value) -> Sent {
        let mut biller = Biller::default();
        let mut conversations: HashMap<usize, Conversation> = HashMap::new();
        let mut sent = Sent {
            usd: 0.0,
            log: Vec::new(),
            hashed: Vec::new(),
        };
        for (number, call) in self.calls.iter().enumerate() {
            let conversation = conversations.entry(call.session).or_default();
            let messages = conversation.messages_for(call, number, layout);
            let system = layout.system(call);
            let message = |(role, blocks)| json!({"role": role, "content": blocks});
            let messages: Value = messages.into_iter().map(message).collect();
            let body = json!({"model": MODEL, "system": system, "messages": messages});
            let body = on_the_way(body, &format!("session-{}", call.session));
            let bill = biller.bill(&body, call.second, tokens(&call.reply));
            sent.usd += bill.usd();

            let mut line = json!({
                "timestamp": START + call.second,
                "session": format!("session-{}", call.session),
                "user": format!("user-{}", call.user),
                "project": format!("project-{}", call.user % PROJECTS),
                "model": MODEL,
                "response": {"id": format!("msg_{number}"), "usage": bill.usage()},
            });
            let mut hashed = line.clone();
            hashed["layers"] = call.sections.iter().map(hashed_layer).collect();
            sent.hashed.push(hashed);
            line["request"] = body;
            sent.log.push(line);
        }
        sent
    }
}

impl Conversation {
    /// The messages that a call sends. The conversation then holds its reply too.
    fn messages_for(
        &mut self,
        call: &Call,
        number: usize,
        layout: Layout,
    ) -> Vec<(&'static str, Vec<Value>)> {
        let mut blocks = vec![if call.is_turn {
            text(call.message.clone())
        } else {
            json!({"type": "tool_result", "tool_use_id": format!("{number}"), "content": call.message})
        }];
        let with_turn = joined(&layout.sections_at(Place::Turn, call));
        if call.is_turn && with_turn != self.sent_with_turn {
            blocks.push(text(with_turn.clone()));
            self.sent_with_turn = with_turn;
        }
        self.messages.push(("user", blocks));

        let mut messages = self.messages.clone();
        let (_, last) = messages.last_mut().unwrap();
        let end = last.pop().unwrap();
        last.push(marked(end));
        let tail = joined(&layout.sections_at(Place::Tail, call));
        if !tail.is_empty() {
            last.push(text(tail));
        }
        let reply = vec![text(call.reply.clone())];
        self.messages.push(("assistant", reply));
        messages
    }
}

fn joined(sections: &[&Section]) -> String {
    Vec::from_iter(sections.iter().map(|section| &*section.text)).join("\n\n")
}

fn text(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn marked(mut block: Value) -> Value {
    block["cache_control"] = json!({"type": "ephemeral"});
    block
}

fn hashed_layer(section: &Section) -> Value {
    let sha = format!("{:x}", xxhash_rust::xxh3::xxh3_64(section.text.as_bytes()));
    json!({"name": section.name, "sha": sha, "tokens": tokens(&section.text)})
}
