//! A synthetic application with one fault, as it is and as its author would mend it on reading the
//! fix that `explain` offers.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::explain::{MODEL, mark, prose, text, tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Clock,
    LateTool,
    ShuffledTools,
    TrailingSpace,
    CurlyQuotes,
    UserFirst,
    Documents,
    GrowingMemory,
    MovingNote,
    RewrittenState,
    ToolChoice,
    LongTurn,
    ShortPrompt,
    NoHistoryMarker,
    Burst,
    LongPauses,
    TwoHosts,
}

#[derive(Clone, Debug)]
pub struct Application {
    /// The tokens of each fixed section of the system prompt.
    sections: Vec<usize>,
    /// Which of those a section that varies stands before.
    place: usize,
    has_tags: bool,
    /// The requests of each conversation.
    chats: Vec<usize>,
    /// The tokens of a message.
    message: usize,
    /// The seconds between two requests of a conversation.
    pause: usize,
}

pub fn applications() -> impl Strategy<Value = Application> {
    let sections = prop::collection::vec(600..1_500_usize, 2..4);
    let chats = prop::collection::vec(4..7_usize, 3..5);
    let parts = (
        sections,
        0..2_usize,
        any::<bool>(),
        chats,
        100..400_usize,
        20..90_usize,
    );
    parts.prop_map(
        |(sections, place, has_tags, chats, message, pause)| Application {
            sections,
            place,
            has_tags,
            chats,
            message,
            pause,
        },
    )
}

impl Application {
    /// Its request log, without bills.
    pub fn log(&self, fault: Fault, is_fixed: bool) -> Vec<Value> {
        let chats = self.chats.iter().enumerate();
        let turns = chats.flat_map(|(chat, &turns)| (0..turns).map(move |turn| (chat, turn)));
        turns
            .map(|(chat, turn)| self.call(chat, turn, fault, is_fixed))
            .collect()
    }

    fn section(&self, name: &str, body: &str) -> String {
        if self.has_tags {
            format!("<{name}>\n{body}</{name}>\n")
        } else {
            format!("# {name}\n{body}\n")
        }
    }

    fn call(&self, chat: usize, turn: usize, fault: Fault, is_fixed: bool) -> Value {
        let named = self.sections.iter().zip(["role", "rules", "examples"]);
        let mut system: Vec<String> = named
            .map(|(&size, name)| self.section(name, &prose(name, size)))
            .collect();
        let mut tools: Vec<Value> = ["read", "edit", "search"].map(tool).into();
        let said = |number| {
            vec![text(prose(
                &format!("chat {chat} line {number}"),
                self.message,
            ))]
        };
        let mut history: Vec<Vec<Value>> = (0..=2 * turn).map(said).collect();
        let mut second_system_block = None;
        let mut after_last_marker = None;
        let mut start = 13 * chat + self.pause * turn;
        let mut tool_choice = "auto";
        let mut host = "one";
        let is_broken = !is_fixed;
        match fault {
            Fault::Clock | Fault::Documents => {
                let section = if fault == Fault::Clock {
                    self.section(
                        "clock",
                        &format!("It is 10:{:02}:{:02}.\n", start / 60, start % 60),
                    )
                } else {
                    self.section("documents", &prose(&format!("source {chat}-{turn}"), 500))
                };
                if is_fixed {
                    after_last_marker = Some(text(section));
                } else {
                    system.insert(self.place, section);
                }
            }
            Fault::LateTool if is_fixed || turn >= 2 => tools.push(tool("deploy")),
            Fault::ShuffledTools if is_broken => tools.rotate_left((chat + turn) % 3),
            Fault::TrailingSpace if is_broken => system[self.place] += &" ".repeat(turn),
            Fault::CurlyQuotes => {
                let is_curly = is_broken && turn >= 2;
                let rule = if is_curly {
                    "Say “hello”.\n"
                } else {
                    "Say \"hello\".\n"
                };
                system.insert(self.place, self.section("greeting", rule));
            }
            Fault::UserFirst => {
                let section = self.section("customer", &prose(&format!("customer {chat}"), 200));
                if is_fixed {
                    second_system_block = Some(text(section));
                } else {
                    system.insert(self.place, section);
                }
            }
            Fault::GrowingMemory => {
                let fact = |turn| prose(&format!("fact {chat}-{turn}"), 20);
                let mut memory = prose(&format!("memory {chat}"), 400);
                for later in (2..=turn).step_by(2) {
                    if is_fixed {
                        history[2 * later].push(text(fact(later)));
                    } else {
                        memory += &fact(later);
                    }
                }
                system.insert(self.place, self.section("memory", &memory));
            }
            Fault::MovingNote => {
                let first = if is_fixed { 0 } else { turn };
                (first..=turn).for_each(|turn| history[2 * turn].push(text(prose("note", 100))));
            }
            Fault::RewrittenState => {
                let state = |turn| text(prose(&format!("state {chat}-{turn}"), 300));
                history[0].push(state(if is_fixed { 0 } else { turn }));
                if is_fixed {
                    (1..=turn).for_each(|turn| history[2 * turn].insert(0, state(turn)));
                }
            }
            Fault::ToolChoice if is_broken && turn >= 2 => tool_choice = "any",
            Fault::LongTurn if turn >= 2 => {
                history[4].extend((0..25).map(|part| text(format!("Part {part} of chat {chat}"))));
            }
            Fault::ShortPrompt => {
                // The biller counts 8 tokens for every 7 of `prose`, so 900 reach the minimum.
                system = vec![prose("role", if is_fixed { 900 } else { 700 })];
                tools.clear();
                history = vec![vec![text(format!("Question {chat}-{turn}"))]];
            }
            Fault::Burst => start = self.pause * turn + if is_fixed { chat.min(1) * 2 } else { 0 },
            Fault::LongPauses => start += 2_800 * turn,
            Fault::TwoHosts if is_broken && turn >= 2 => host = "two",
            _ => {}
        }

        let mut system = vec![text(system.concat())];
        system.extend(second_system_block);
        let mut marked: Vec<&mut Value> = system.iter_mut().collect();
        let needs_bridge = fault == Fault::LongTurn && is_fixed && turn == 2;
        for (number, blocks) in history.iter_mut().enumerate() {
            let is_last = number == 2 * turn && !(fault == Fault::NoHistoryMarker && is_broken);
            if (is_last && fault != Fault::ShortPrompt) || (needs_bridge && number == 2) {
                marked.extend(blocks.last_mut());
            }
        }
        for block in marked {
            mark(block);
            if fault == Fault::LongPauses && is_fixed {
                block["cache_control"]["ttl"] = "1h".into();
            }
        }
        history.last_mut().unwrap().extend(after_last_marker);
        let message = |(content, role)| json!({"role": role, "content": content});
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages: Value = history.into_iter().zip(roles).map(message).collect();
        json!({
            "timestamp": 1_790_000_000 + start,
            "session": format!("chat-{chat}"),
            "request": {
                "model": MODEL, "tools": tools, "system": system, "messages": messages,
                "tool_choice": {"type": tool_choice},
            },
            "response": {"id": format!("{chat}-{turn}"), "provider": host},
        })
    }
}
