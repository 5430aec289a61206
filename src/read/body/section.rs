//! The sections of a request body, and the parser for each. Reading a log and planning a request
//! both start here, so they see the same blocks.

use serde_json::Value;

use super::{Items, RawBody, content, gemini, messages, responses, tools};
use crate::read::content_store::{ParsedBlock, Place};
use crate::read::json::{Keys, ParseError};
use crate::read::raw::Raw;
use crate::trace::Kind;
use crate::units::Ttl;

/// How an item of a section is written. A `Ttl` is that of a breakpoint which names none.
#[derive(Clone, Copy, Hash)]
pub(super) enum Syntax {
    Tools,
    /// An item that opens the input with tools.
    ToolsItem,
    System,
    /// A system or developer message that opens the conversation.
    Instruction(Ttl),
    Message(Ttl),
    ResponsesItem(Ttl),
    GeminiSystem,
    GeminiCache,
    GeminiMessage,
}

impl Syntax {
    pub fn parse(self, item: Value, blocks: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
        match self {
            Syntax::Tools => tools::add(item, blocks),
            Syntax::ToolsItem => responses::add_tools(item, blocks),
            Syntax::System => content::add_system(item, Ttl::Short, blocks),
            Syntax::Instruction(ttl) => messages::add_instruction(item, ttl, blocks),
            Syntax::Message(ttl) => messages::add(item, ttl, blocks),
            Syntax::ResponsesItem(ttl) => responses::add(item, ttl, blocks),
            Syntax::GeminiSystem => content::add_system(gemini::parts(item), Ttl::Short, blocks),
            Syntax::GeminiCache => gemini::add_cache(item, blocks),
            Syntax::GeminiMessage => gemini::add(item, blocks),
        }
    }
}

/// The value of one key of a body, or a run of the messages under it.
pub(super) struct Section<'a> {
    pub syntax: Syntax,
    pub items: &'a [Raw<'a>],
    /// The JSON pointer of the key.
    key: &'static str,
    /// For messages, the index of the first.
    first_message: Option<usize>,
}

impl<'a> Section<'a> {
    fn value(syntax: Syntax, key: &'static str, value: &'a Option<Raw<'a>>) -> Section<'a> {
        Section {
            syntax,
            items: value.as_slice(),
            key,
            first_message: None,
        }
    }
}

/// What was made of each section of a body, in prompt order.
pub(super) struct Sections<T> {
    pub tools: T,
    pub tool_items: T,
    /// The system prompt that has a key of its own.
    pub system: T,
    /// The system and developer messages that the conversation opens with.
    pub opening: T,
    pub history: T,
}

/// A block, and where it stands in its body.
pub(crate) struct PlacedBlock {
    pub block: ParsedBlock,
    /// The JSON pointer of its message. Tools and a system prompt with a key of its own have none.
    pub message: Option<String>,
    /// The JSON pointer of the string or object that [`ParsedBlock::place`] names.
    pub pointer: String,
}

impl RawBody<'_> {
    /// Every block of the head, and every block of the history.
    pub fn placed_blocks(&self) -> Result<(Vec<PlacedBlock>, Vec<PlacedBlock>), ParseError> {
        let Sections {
            tools,
            tool_items,
            system,
            opening,
            history,
        } = self.read_sections(self.is_continued(), placed_blocks)?;
        Ok((
            [tools, tool_items, system, opening]
                .into_iter()
                .flatten()
                .collect(),
            history,
        ))
    }

    /// Runs `read` on each section. The dialect shows in the key that holds the conversation. If
    /// earlier messages are `left_out`, all of those here are history.
    pub(super) fn read_sections<T>(
        &self,
        left_out: bool,
        read: impl Fn(Section<'_>) -> Result<T, ParseError>,
    ) -> Result<Sections<T>, ParseError> {
        let ttl = self.ttl()?;
        let (key, conversation, syntax) = if self.contents.is_some() {
            ("/contents", &self.contents, Syntax::GeminiMessage)
        } else if self.is_responses() {
            ("/input", &self.input, Syntax::ResponsesItem(ttl))
        } else {
            ("/messages", &self.messages, Syntax::Message(ttl))
        };
        let items = conversation.as_ref().map(Items::raw).unwrap_or_default();
        let may_open_with_head = !left_out
            && match syntax {
                Syntax::Message(_) => self.system.is_none(),
                Syntax::ResponsesItem(_) => true,
                _ => false,
            };
        let parts = items
            .iter()
            .map_while(|item| may_open_with_head.then(|| head_part(item))?);
        let parts: Vec<Kind> = parts.collect();
        let tools = parts.iter().take_while(|&&kind| kind == Kind::Tool).count();
        let instructions = parts[tools..]
            .iter()
            .take_while(|&&kind| kind == Kind::System)
            .count();
        let (tool_items, rest) = items.split_at(tools);
        let (opening, history) = rest.split_at(instructions);
        let messages = |syntax, items, first| Section {
            syntax,
            items,
            key,
            first_message: Some(first),
        };
        Ok(Sections {
            tools: read(self.tools_section())?,
            tool_items: read(messages(Syntax::ToolsItem, tool_items, 0))?,
            system: read(self.system_section())?,
            opening: read(messages(
                Syntax::Instruction(ttl),
                opening,
                tool_items.len(),
            ))?,
            history: read(messages(syntax, history, items.len() - history.len()))?,
        })
    }

    fn tools_section(&self) -> Section<'_> {
        let (key, tools) = match (self.tools, self.functions, &self.tool_config) {
            (None, Some(_), _) => ("/functions", &self.functions),
            (None, None, Some(config)) => ("/toolConfig/tools", &config.tools),
            _ => ("/tools", &self.tools),
        };
        Section::value(Syntax::Tools, key, tools)
    }

    fn system_section(&self) -> Section<'_> {
        if self.has_stored_system() {
            Section::value(Syntax::GeminiCache, "/cachedContent", &self.cached_content)
        } else if self.contents.is_some() {
            Section::value(Syntax::GeminiSystem, "/systemInstruction", &self.system)
        } else if self.is_responses() && self.instructions.is_some() {
            Section::value(Syntax::System, "/instructions", &self.instructions)
        } else {
            Section::value(Syntax::System, "/system", &self.system)
        }
    }
}

/// Which part of the head an item is, if it comes before all other messages.
fn head_part(item: &Raw<'_>) -> Option<Kind> {
    let keys = Keys::of(item.0);
    if keys.text("type").as_deref() == Some(responses::TOOLS_ITEM) {
        return Some(Kind::Tool);
    }
    // LangChain and OpenInference wrap a message, and LangChain calls its role a type.
    let role = keys
        .text("role")
        .or_else(|| keys.inside("kwargs").text("type"))
        .or_else(|| keys.inside("message").text("role"))
        .or_else(|| keys.text("type"));
    matches!(role.as_deref(), Some("system" | "developer")).then_some(Kind::System)
}

fn placed_blocks(section: Section<'_>) -> Result<Vec<PlacedBlock>, ParseError> {
    let key = section.key;
    let mut placed = Vec::new();
    for (index, &item) in section.items.iter().enumerate() {
        let mut blocks = Vec::new();
        section.syntax.parse(item.parse()?, &mut blocks)?;
        if blocks.iter().any(|block| block.holds.summary) {
            placed.clear();
        }
        let message = section
            .first_message
            .map(|first| format!("{key}/{}", first + index));
        let inside = match section.syntax {
            Syntax::ToolsItem => "tools",
            Syntax::GeminiMessage => "parts",
            _ => "content",
        };
        let content = message
            .as_ref()
            .map_or(key.to_owned(), |at| format!("{at}/{inside}"));
        for block in blocks {
            let pointer = match block.place {
                Place::Message => message.clone().unwrap_or(key.to_owned()),
                Place::Text => content.clone(),
                Place::Part(part) => format!("{content}/{part}"),
            };
            placed.push(PlacedBlock {
                block,
                message: message.clone(),
                pointer,
            });
        }
    }
    Ok(placed)
}
