//! The distinct content of all request bodies, parsed and hashed once.
//!
//! A request log resends the whole prompt on every line. Lists of tools and messages are therefore
//! stored as links keyed by a quick hash of their raw JSON, and only an unseen tail is parsed.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::json::ParseError;
use super::raw::Raw;
use crate::read::Depth;
use crate::trace::{Boundary, Content, Digest, Kind, Markable, Name, cuts};
use crate::units::{Tokens, Ttl};

/// Rough sizes, used in proportion where there is a bill and as they are where there is none.
const BYTES_PER_TEXT_TOKEN: f64 = 4.0;
const BYTES_PER_JSON_TOKEN: f64 = 2.7;
/// A user message this long may open with a scaffold, so it is kept line by line.
const SCAFFOLD_BYTES: usize = 2_048;

/// A block, or a line of one that may have to be cut.
#[derive(Clone, Debug)]
pub(crate) struct Fragment {
    pub kind: Kind,
    pub opens: Boundary,
    pub carry: Markable,
    pub estimate: Tokens,
    pub content: Arc<Content>,
}

/// A fragment, with the marker that a request put on it.
#[derive(Clone, Debug)]
pub(crate) struct MarkedFragment {
    pub fragment: Arc<Fragment>,
    pub marker: Option<Ttl>,
}

/// A message or a passage, shared by the lists that hold it.
type Parts = Arc<[MarkedFragment]>;

/// A content block as a body's parser hands it over.
pub(crate) struct ParsedBlock {
    pub kind: Kind,
    pub opens: Boundary,
    pub carry: Markable,
    /// What is hashed: equal exactly when the provider would see the same block.
    pub text: String,
    /// Where the text's length says nothing of it, as for an image.
    pub estimate: Option<Tokens>,
    pub label: Option<Name>,
    pub marker: Option<Ttl>,
    pub holds: ContentFlags,
    pub place: Place,
    /// The `type` of an item that no parser knows.
    pub unknown_type: Option<Name>,
}

/// Where a block ends in the message, system prompt or list of tools that it was parsed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    /// The content is a string, and the block is all of it.
    Text,
    /// The content is a list, and the block ends with the part at this index.
    Part(usize),
    /// The block is outside the content, as a chat's tool call is, or the message has none.
    Message,
}

/// What a block or a list holds that bears on the request as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ContentFlags {
    pub images: bool,
    pub citations: bool,
    /// A summary, which the server puts in place of all that came before.
    pub summary: bool,
}

impl ContentFlags {
    fn and(self, other: ContentFlags) -> ContentFlags {
        ContentFlags {
            images: self.images || other.images,
            citations: self.citations || other.citations,
            summary: self.summary || other.summary,
        }
    }
}

impl ParsedBlock {
    pub fn new(kind: Kind, opens: Boundary, text: String) -> ParsedBlock {
        let carry = if text.is_empty() || kind == Kind::Thinking {
            Markable::No
        } else {
            Markable::Yes
        };
        ParsedBlock {
            kind,
            opens,
            carry,
            text,
            estimate: None,
            label: None,
            marker: None,
            holds: ContentFlags::default(),
            place: Place::Message,
            unknown_type: None,
        }
    }

    /// Hashes and sizes `text`, which is all or some of this block's.
    pub fn fragment(&self, text: &str, opens: Boundary, keep_text: bool) -> Fragment {
        let is_json = matches!(self.kind, Kind::Tool | Kind::ToolUse);
        let per_token = if is_json {
            BYTES_PER_JSON_TOKEN
        } else {
            BYTES_PER_TEXT_TOKEN
        };
        let by_length = Tokens((text.len() as f64 / per_token).ceil() as u64);
        Fragment {
            kind: self.kind,
            opens,
            carry: self.carry,
            estimate: self.estimate.unwrap_or(by_length),
            content: Arc::new(Content {
                digest: Digest::of(text.as_bytes()),
                bytes: text.len(),
                label: self.label.clone(),
                text: keep_text.then(|| text.into()),
            }),
        }
    }
}

/// A handle to a list in the [`ContentStore`]. Its number depends on the order in which threads read
/// the logs, so no result may be sorted by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct List(Option<u32>);

/// A request's prompt and caching options, in any dialect.
#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    /// Settings whose change loses the cache from the tools, the system prompt and the messages on.
    pub settings: [Option<Arc<Fragment>>; 3],
    pub tools: List,
    pub system: List,
    pub kept: KeptHead,
    /// Whether `system` opens with top-level `instructions`, which come before the kept part.
    pub has_instructions: bool,
    /// Whether it has `messages`, as a request to Chat Completions or to Anthropic does.
    pub is_chat: bool,
    /// Whether it is for Bedrock's Converse API.
    pub is_converse: bool,
    /// Whether `system` only names content that the client had the server store beforehand.
    pub stored_system: bool,
    /// `None` where the log leaves the messages out.
    pub messages: Option<List>,
    /// Whether `messages` come after the parent's prompt and reply, which the server has kept.
    pub extends_parent: bool,
    /// For such a call, the tools and instructions that its messages open with, and the rest. The
    /// former are part of the head if it turns out that no message came before them.
    pub opening: Option<(KeptHead, List)>,
    /// Whether the call asks for no reply.
    pub is_prewarm: bool,
    /// A marker on the request itself, for the last block that can carry one.
    pub top_marker: Option<Ttl>,
    /// The TTL of the breakpoint that some providers add themselves; `None` turns it off.
    pub implicit: Option<Ttl>,
    /// Whether the request tells the server to keep earlier turns' thinking.
    pub keeps_thinking: bool,
    /// Whether a layered log states the true sizes of its layers.
    pub declares_sizes: bool,
    /// Where `messages` are left out: whether the log says that a person's message set the call
    /// off, and whether its reply asked for a tool.
    pub is_turn: Option<bool>,
    pub asks_for_tool: Option<bool>,
}

/// What a server keeps of a call's head, for the calls that continue it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KeptHead {
    pub tools: List,
    pub system: List,
    /// In an Anthropic thread, whether its messages hold images or citations, which are settings too.
    pub holds: ContentFlags,
}

impl Body {
    /// Adds what the server kept of the parent's head, except where this call sent its own.
    pub fn inherit(&mut self, parent: KeptHead, store: &ContentStore) {
        for (whole, kept, inherited) in [
            (&mut self.tools, &mut self.kept.tools, parent.tools),
            (&mut self.system, &mut self.kept.system, parent.system),
        ] {
            if *kept == List::default() {
                *whole = store.join(*whole, inherited);
                *kept = inherited;
            }
        }
        let own = self.kept.holds;
        self.kept.holds = own.and(parent.holds);
        for (level, line, is_missing) in [
            (
                1,
                "citations=true\n",
                parent.holds.citations && !own.citations,
            ),
            (2, "images=true\n", parent.holds.images && !own.images),
        ] {
            if is_missing {
                let text = self.settings[level]
                    .as_ref()
                    .and_then(|it| it.content.text.as_deref());
                self.settings[level] =
                    store.settings_block(&[text.unwrap_or_default(), line].concat());
            }
        }
    }

    /// Makes a whole call of one that continues a prewarm without messages.
    pub fn open_after(&mut self, prewarm: KeptHead, store: &ContentStore) {
        let (own, messages) = self.opening.take().unzip();
        let own = own.unwrap_or_default();
        let tools = store.join(prewarm.tools, own.tools);
        let system = store.join(prewarm.system, own.system);
        self.inherit(
            KeptHead {
                tools,
                system,
                ..prewarm
            },
            store,
        );
        self.messages = messages.or(self.messages);
        self.extends_parent = false;
    }

    /// The TTL of its last breakpoint.
    pub fn ttl(&self, store: &ContentStore) -> Ttl {
        self.last_marker(store)
            .or(self.implicit)
            .unwrap_or_default()
    }

    /// The TTL of the last marker that the client placed.
    pub fn last_marker(&self, store: &ContentStore) -> Option<Ttl> {
        let stored = store.stored();
        let mut lists = self.messages.into_iter().chain([self.system, self.tools]);
        self.top_marker
            .or(lists.find_map(|list| stored.link(list)?.last_marker))
    }
}

/// A message, or a passage of a head, and what the list holds up to its end.
struct Link {
    before: List,
    parts: Parts,
    holds: ContentFlags,
    last_marker: Option<Ttl>,
}

/// The parsed form of an item's JSON, which is the same wherever the item is in a list.
#[derive(Clone)]
struct Item {
    passages: Vec<Parts>,
    holds: ContentFlags,
}

#[derive(Default)]
struct Stored {
    items: HashMap<u128, Item>,
    passages: HashMap<u128, Parts>,
    fragments: HashMap<u128, Arc<Fragment>>,
    lists: HashMap<u128, List>,
    joined: HashMap<(List, List), List>,
    links: Vec<Link>,
    unknown_types: BTreeSet<Name>,
}

impl Stored {
    fn link(&self, list: List) -> Option<&Link> {
        list.0.map(|index| &self.links[index as usize])
    }
}

#[derive(Default)]
pub(crate) struct ContentStore {
    depth: Depth,
    stored: Mutex<Stored>,
}

impl ContentStore {
    pub fn new(depth: Depth) -> ContentStore {
        ContentStore {
            depth,
            stored: Mutex::default(),
        }
    }

    fn stored(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The list of `items`. `parse` sees only those that no earlier list of this `family` held.
    pub fn list(
        &self,
        family: impl Hash,
        items: &[Raw<'_>],
        parse: impl Fn(Raw<'_>, &mut Vec<ParsedBlock>) -> Result<(), ParseError>,
    ) -> Result<List, ParseError> {
        if items.is_empty() {
            return Ok(List::default());
        }
        let seed = FixedState::default().hash_one(family);
        let mut key = 0;
        let mut keys_of = |item: &Raw<'_>| {
            let own = xxh3_128_with_seed(item.0, seed);
            key = chained(key, own);
            (own, key)
        };
        let keys: Vec<(u128, u128)> = items.iter().map(&mut keys_of).collect();
        let (known, mut list) = {
            let stored = self.stored();
            let mut longest_first = keys.iter().enumerate().rev();
            longest_first
                .find_map(|(index, (_, key))| Some((index + 1, *stored.lists.get(key)?)))
                .unwrap_or_default()
        };
        for (&raw, &(own, key)) in items.iter().zip(&keys).skip(known) {
            let seen = self.stored().items.get(&own).cloned();
            let Item { passages, holds } = match seen {
                Some(item) => item,
                None => {
                    let mut blocks = Vec::new();
                    parse(raw, &mut blocks)?;
                    let item = self.item(blocks);
                    self.stored().items.entry(own).or_insert(item).clone()
                }
            };
            let before = if holds.summary { List::default() } else { list };
            list = passages
                .into_iter()
                .fold(before, |list, parts| self.append(list, parts, holds));
            self.stored().lists.insert(key, list);
        }
        Ok(list)
    }

    pub fn append(&self, before: List, parts: Parts, holds: ContentFlags) -> List {
        let mut stored = self.stored();
        let earlier = stored.link(before);
        let link = Link {
            before,
            holds: earlier.map_or(holds, |earlier| earlier.holds.and(holds)),
            last_marker: parts
                .iter()
                .rev()
                .find_map(|part| part.marker)
                .or_else(|| earlier?.last_marker),
            parts,
        };
        stored.links.push(link);
        List(Some(stored.links.len() as u32 - 1))
    }

    /// One list after another.
    pub fn join(&self, first: List, second: List) -> List {
        if first.0.is_none() || second.0.is_none() {
            return List(first.0.or(second.0));
        }
        let known = self.stored().joined.get(&(first, second)).copied();
        known.unwrap_or_else(|| {
            let joined = self
                .passages(second)
                .into_iter()
                .fold(first, |list, parts| {
                    self.append(list, parts, self.holds(second))
                });
            *self
                .stored()
                .joined
                .entry((first, second))
                .or_insert(joined)
        })
    }

    /// A list with its markers taken off.
    pub fn without_markers(&self, list: List) -> List {
        let mut unmarked = list;
        while let Some(link) = self.stored().link(unmarked)
            && link.last_marker.is_some()
        {
            unmarked = link.before;
        }
        let (_, items) = self.items_after(list, |list| list == unmarked);
        items.into_iter().fold(unmarked, |before, (list, parts)| {
            let parts = parts.iter().map(|part| MarkedFragment {
                marker: None,
                ..part.clone()
            });
            self.append(before, parts.collect(), self.holds(list))
        })
    }

    /// The types of the items that no parser knew, in order of name.
    pub fn unknown_types(&self) -> Vec<Name> {
        self.stored().unknown_types.iter().cloned().collect()
    }

    pub fn holds(&self, list: List) -> ContentFlags {
        self.stored()
            .link(list)
            .map(|link| link.holds)
            .unwrap_or_default()
    }

    /// A block for the settings that are set, as `name=value` lines.
    pub fn settings(&self, settings: &[(&str, Option<String>)]) -> Option<Arc<Fragment>> {
        let lines = settings
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}={}\n", value.as_ref()?)));
        self.settings_block(&lines.collect::<String>())
    }

    /// A block from [`ContentStore::settings`], less the setting `name` if that has this `value`.
    pub fn without_setting(
        &self,
        settings: &Arc<Fragment>,
        name: &str,
        value: &str,
    ) -> Option<Arc<Fragment>> {
        let unwanted = format!("{name}={value:?}\n");
        match settings.content.text.as_deref() {
            Some(text) if text.contains(&unwanted) => {
                self.settings_block(&text.replace(&unwanted, ""))
            }
            _ => Some(settings.clone()),
        }
    }

    fn settings_block(&self, text: &str) -> Option<Arc<Fragment>> {
        let block = ParsedBlock::new(Kind::Settings, Boundary::Cut, String::new());
        let block = ParsedBlock {
            estimate: Some(Tokens::ZERO),
            ..block
        };
        (!text.is_empty()).then(|| self.fragment(&block, block.opens, text))
    }

    /// The parts of a list, in order.
    pub fn parts(&self, list: List) -> Vec<MarkedFragment> {
        self.passages(list).concat()
    }

    /// The parts of a list, in the runs that it shares with other lists.
    pub fn passages(&self, list: List) -> Vec<Parts> {
        self.items_after(list, |_| false)
            .1
            .into_iter()
            .map(|(_, parts)| parts)
            .collect()
    }

    /// The longest beginning of a list that is `known`, and the items after it, each with the list
    /// that ends in it. A caller that remembers the lists it has seen thus visits each item once.
    pub fn items_after(
        &self,
        mut list: List,
        known: impl Fn(List) -> bool,
    ) -> (List, Vec<(List, Parts)>) {
        let stored = self.stored();
        let mut items = Vec::new();
        while let Some(link) = stored.link(list)
            && !known(list)
        {
            items.push((list, link.parts.clone()));
            list = link.before;
        }
        items.reverse();
        (list, items)
    }

    /// A message stays whole. A head is kept in passages, so that one with a clock in it adds only
    /// the lines around the clock.
    fn item(&self, blocks: Vec<ParsedBlock>) -> Item {
        let holds = blocks.iter().fold(ContentFlags::default(), |holds, block| {
            holds.and(block.holds)
        });
        for name in blocks.iter().filter_map(|block| block.unknown_type.clone()) {
            self.stored().unknown_types.insert(name);
        }
        if blocks
            .first()
            .is_some_and(|first| first.opens == Boundary::Message)
        {
            let parts = blocks
                .iter()
                .flat_map(|block| self.split(block, &self.texts(block), block.opens, block.marker));
            return Item {
                passages: vec![parts.collect()],
                holds,
            };
        }
        let mut passages = Vec::new();
        for block in &blocks {
            let texts = self.texts(block);
            let mut start = 0;
            for texts in cuts::passages(&texts) {
                let end = start + texts.iter().map(|text| text.len()).sum::<usize>();
                let opens = if start == 0 {
                    block.opens
                } else {
                    Boundary::Cut
                };
                let marker = if end == block.text.len() {
                    block.marker
                } else {
                    None
                };
                // A long line is cut where a short one is not, so the count is part of the key.
                let place = FixedState::default().hash_one((marker, texts.len()));
                let key = chained(key_of(block, opens, &block.text[start..end]), place.into());
                let known = self.stored().passages.get(&key).cloned();
                passages.push(known.unwrap_or_else(|| {
                    let parts = self.split(block, texts, opens, marker).into();
                    self.stored().passages.entry(key).or_insert(parts).clone()
                }));
                start = end;
            }
        }
        Item { passages, holds }
    }

    /// The text of each of a block's pieces.
    fn texts<'a>(&self, block: &'a ParsedBlock) -> Vec<&'a str> {
        let by_line = self.depth != Depth::Bills
            && block.label.is_none()
            && block.estimate.is_none()
            && (block.kind == Kind::System
                || (block.kind == Kind::Human && block.text.len() >= SCAFFOLD_BYTES));
        if by_line {
            cuts::pieces(&block.text)
        } else {
            vec![&block.text]
        }
    }

    fn split(
        &self,
        block: &ParsedBlock,
        texts: &[&str],
        opens: Boundary,
        marker: Option<Ttl>,
    ) -> Vec<MarkedFragment> {
        let part = |(text, count): (&&str, usize)| MarkedFragment {
            fragment: self.fragment(block, if count == 1 { opens } else { Boundary::Cut }, text),
            marker: if count == texts.len() { marker } else { None },
        };
        texts.iter().zip(1..).map(part).collect()
    }

    fn fragment(&self, block: &ParsedBlock, opens: Boundary, text: &str) -> Arc<Fragment> {
        let key = key_of(block, opens, text);
        if let Some(known) = self.stored().fragments.get(&key) {
            return known.clone();
        }
        let keep_text = match self.depth {
            Depth::Bills => false,
            Depth::Prefixes => matches!(block.kind, Kind::Tool | Kind::Settings | Kind::System),
            Depth::Text => true,
        };
        let fragment = block.fragment(text, opens, keep_text);
        self.stored()
            .fragments
            .entry(key)
            .or_insert(Arc::new(fragment))
            .clone()
    }
}

fn key_of(block: &ParsedBlock, opens: Boundary, text: &str) -> u128 {
    let role = (
        &block.label,
        block.kind,
        opens,
        block.carry,
        block.estimate.map(|size| size.0),
    );
    xxh3_128_with_seed(text.as_bytes(), FixedState::default().hash_one(role))
}

fn chained(before: u128, next: u128) -> u128 {
    xxh3_128([before, next].map(u128::to_le_bytes).as_flattened())
}
