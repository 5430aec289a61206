//! The layers as version 0.1.0 found them, which the baselines that it stored are held against.
//!
//! That version judged each line by who sent it anywhere in the log, and named it by its role. This
//! file repeats its rules exactly, faults and all, so that the same text has the same fingerprints.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::trace::cuts::{passages, pieces};
use crate::trace::{Block, Boundary, Changes, Digest, Kind, Name, Node, Numbering, Trace, role};

const LONGEST_HEADING: usize = 60;

/// A layer of one system prompt.
pub(super) struct OldLayer {
    pub name: Name,
    /// How often the layer changes. Where its lines differ in that, the most frequent counts.
    pub changes: Changes,
    /// Of its stable lines, if it has any.
    pub fingerprint: Option<String>,
}

/// A distinct line, and who sent it.
struct Line {
    text: String,
    opens: Boundary,
    tells_time: bool,
    sessions: HashSet<Name>,
    users: HashSet<Option<Name>>,
    releases: HashSet<Option<Name>>,
    /// How often it was sent.
    uses: usize,
    /// The most sessions that any line beside it has.
    peers: usize,
    changes: Changes,
}

/// A line in a system prompt.
struct Placed {
    line: usize,
    /// The name of its layer. Until the lines are named, only a layer file gives one.
    name: Option<Name>,
    /// Whether it is the last line of a passage, the unit in which prompts were compared.
    ends_passage: bool,
}

pub(super) struct OldLayers {
    lines: Vec<Line>,
    heads: HashMap<Node, Vec<Placed>>,
}

/// Whether a block is text of a system prompt. Tools and the entries of a layered log are not, and
/// are the same layers today as they were then.
pub(super) fn is_text(block: &Block) -> bool {
    let content = block.content.as_deref();
    block.kind == Kind::System && content.is_some_and(|it| it.label.is_none() && it.text.is_some())
}

impl OldLayers {
    pub fn of(trace: &Trace) -> OldLayers {
        let mut old = OldLayers {
            lines: Vec::new(),
            heads: HashMap::default(),
        };
        let mut numbers = Numbering::default();
        let mut senders = HashSet::default();
        let mut uses: HashMap<Node, usize> = HashMap::default();
        for request in &trace.requests {
            let head = request.whole_prompt().head;
            old.read(request.prompt.head, &mut numbers, trace);
            old.read(head, &mut numbers, trace);
            *uses.entry(head).or_default() += 1;
            if senders.insert((head, request.thread, &request.version)) {
                let thread = trace.thread(request);
                for placed in &old.heads[&head] {
                    let line = &mut old.lines[placed.line];
                    line.sessions.insert(thread.session.clone());
                    line.users.insert(thread.user.clone());
                    line.releases.insert(request.version.clone());
                }
            }
        }
        for (node, head) in &old.heads {
            let sessions = head.iter().map(|it| old.lines[it.line].sessions.len());
            let most = sessions.max().unwrap_or(0);
            for placed in head {
                let line = &mut old.lines[placed.line];
                line.peers = most.max(line.peers);
                line.uses += uses.get(node).unwrap_or(&0);
            }
        }
        let changing = old.changing_shapes(trace);
        let users = HashSet::from_iter(trace.threads.iter().map(|thread| &thread.user));
        let releases = HashSet::from_iter(trace.requests.iter().map(|it| &it.version));
        for line in &mut old.lines {
            let is_only =
                |senders: &HashSet<Option<Name>>| senders.len() == 1 && !senders.contains(&None);
            line.changes = if changing.contains(&line.shape()) {
                Changes::Turn
            } else if line.sessions.len() == line.peers {
                Changes::Never
            } else if is_only(&line.users) && users.len() > 1 && !line.tells_time {
                Changes::User
            } else if line.sessions.len() == 1 || line.tells_time {
                Changes::Session
            } else if is_only(&line.releases) && releases.len() > 1 {
                Changes::Release
            } else {
                Changes::Project
            };
        }
        old.name_lines(trace);
        old
    }

    /// Neighbouring lines that are alike formed a block, and a block kept the name that it had
    /// where it was first sent, wherever else it stood.
    fn name_lines(&mut self, trace: &Trace) {
        let mut first_names: HashMap<Vec<usize>, Option<Name>> = HashMap::default();
        let mut named = HashSet::default();
        for request in &trace.requests {
            let head = request.prompt.head;
            if !named.insert(head) {
                continue;
            }
            let lines = self.heads.entry(head).or_default();
            let mut section = None;
            for placed in &mut *lines {
                let role = self.lines[placed.line].role(&mut section);
                placed.name.get_or_insert_with(|| role.into());
            }
            let joins = |before: &Placed, next: &Placed| {
                let [one, other] = [before, next].map(|it| &self.lines[it.line]);
                other.opens == Boundary::Cut
                    && before.name == next.name
                    && (one.changes, one.uses) == (other.changes, other.uses)
            };
            for block in lines.chunk_by_mut(joins) {
                let key = Vec::from_iter(block.iter().map(|it| it.line));
                let name = first_names.entry(key).or_insert(block[0].name.clone());
                block.iter_mut().for_each(|it| it.name.clone_from(name));
            }
        }
    }

    /// The layers of the text of a recorded head.
    pub fn in_head(&self, head: Node) -> Vec<OldLayer> {
        let mut layers: BTreeMap<Name, (Changes, Option<String>)> = BTreeMap::new();
        for placed in &self.heads[&head] {
            let line = &self.lines[placed.line];
            let name = placed.name.clone().unwrap_or_default();
            let (changes, stable) = layers.entry(name).or_insert((line.changes, None));
            *changes = line.changes.max(*changes);
            match stable {
                _ if !line.changes.is_stable() => {}
                Some(text) => text.push_str(&line.text),
                None if line.opens == Boundary::Cut => {
                    *stable = Some(line.text.trim_start_matches(['\r', '\n']).to_owned());
                }
                None => *stable = Some(line.text.clone()),
            }
        }
        let layer = |(name, (changes, stable)): (Name, (Changes, Option<String>))| OldLayer {
            name,
            changes,
            fingerprint: stable.map(|text| Digest::of(text.as_bytes()).to_string()),
        };
        layers.into_iter().map(layer).collect()
    }

    /// Cuts the text of a head into lines, unless that has been done.
    fn read(&mut self, head: Node, numbers: &mut Numbering<(Digest, Boundary)>, trace: &Trace) {
        if self.heads.contains_key(&head) {
            return;
        }
        let blocks = trace.chains.between(Node::ROOT, head);
        let blocks = blocks.iter().map(|&id| trace.chains.block(id));
        let blocks = Vec::from_iter(blocks.filter(|block| is_text(block)));
        let mut placed = Vec::new();
        for content_block in blocks.chunk_by(|_, next| next.opens == Boundary::Cut) {
            let whole: String = content_block.iter().map(|block| text_of(block)).collect();
            // Version 0.1.0 dropped the whole block, even if a proxy had joined the prompt to the line.
            if whole.starts_with("x-anthropic-billing-header:") {
                continue;
            }
            let mut owners = content_block.iter();
            let mut given = None;
            let mut bytes_left: usize = 0;
            let mut opens = content_block[0].opens;
            let pieces = pieces(&whole);
            let lines = passages(&pieces).flat_map(|passage| {
                passage
                    .iter()
                    .zip(1..)
                    .map(|(&text, count)| (text, count == passage.len()))
            });
            for (text, ends_passage) in lines {
                if bytes_left == 0
                    && let Some(block) = owners.next()
                {
                    bytes_left = text_of(block).len();
                    let layer = block.layer.map(|layer| trace.layers.get(layer));
                    given = layer.filter(|it| it.roles.is_empty()).map(|it| &it.name);
                }
                bytes_left = bytes_left.saturating_sub(text.len());
                let line = numbers.of((Digest::of(text.as_bytes()), opens)) as usize;
                if line == self.lines.len() {
                    self.lines.push(Line::new(text, opens));
                }
                placed.push(Placed {
                    line,
                    name: given.cloned(),
                    ends_passage,
                });
                opens = Boundary::Cut;
            }
        }
        self.heads.insert(head, placed);
    }

    /// The shapes of the lines that come or go within a conversation.
    fn changing_shapes(&self, trace: &Trace) -> HashSet<String> {
        let mut changing = HashSet::default();
        for request in trace.requests.iter().filter(|request| !request.compacted) {
            let Some(parent) = trace.parent(request) else {
                continue;
            };
            let histories = [parent, request].map(|it| it.prompt.history);
            let heads = [parent, request].map(|it| it.whole_prompt().head);
            let shared = trace.chains.common_node(histories[0], histories[1]);
            if heads[0] != heads[1] && shared != Node::ROOT {
                let [before, now] = self.lines_between_equal_ends(heads);
                let changed = before.symmetric_difference(&now);
                changing.extend(changed.map(|&line| self.lines[line].shape()));
            }
        }
        changing
    }

    /// The lines of each of two heads, without the passages that both begin or end with.
    fn lines_between_equal_ends(&self, heads: [Node; 2]) -> [HashSet<usize>; 2] {
        let lines = |passage: &[Placed]| Vec::from_iter(passage.iter().map(|it| it.line));
        let [old, new] = heads.map(|head| {
            Vec::from_iter(
                self.heads[&head]
                    .split_inclusive(|it| it.ends_passage)
                    .map(lines),
            )
        });
        let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
        let end = ends.take_while(|(a, b)| a == b).count();
        [old, new].map(|all| {
            all[start..all.len() - end]
                .iter()
                .flatten()
                .copied()
                .collect()
        })
    }
}

impl Line {
    fn new(text: &str, opens: Boundary) -> Line {
        Line {
            text: text.to_owned(),
            opens,
            tells_time: role::tells_time(text),
            sessions: HashSet::default(),
            users: HashSet::default(),
            releases: HashSet::default(),
            uses: 0,
            peers: 0,
            changes: Changes::Never,
        }
    }

    /// Its text without digits, which made every reading of a clock one line.
    fn shape(&self) -> String {
        self.text.trim().replace(|c: char| c.is_ascii_digit(), "")
    }

    /// `section` is the role of the title before it, and is updated.
    fn role(&self, section: &mut Option<&'static str>) -> &'static str {
        let by_title = self.role_by_title(section);
        let is_clock = self.tells_time
            && matches!(self.changes, Changes::Session | Changes::Turn)
            && by_title != Some(role::MEMORY);
        if is_clock {
            role::CLOCK
        } else {
            by_title.unwrap_or(role::of_rate(self.changes))
        }
    }

    fn role_by_title(&self, section: &mut Option<&'static str>) -> Option<&'static str> {
        if self.opens != Boundary::Cut {
            *section = None;
        }
        let text = self.text.trim();
        let is_title = text.starts_with('#')
            || text.ends_with(':')
            || (text.starts_with('<') && text.ends_with('>'));
        if text.starts_with("</") {
            return section.take();
        }
        if is_title && text.len() <= LONGEST_HEADING {
            *section = role::of_title(text);
            return *section;
        }
        match text.split_once(':') {
            Some((label, _)) if label.split(' ').count() <= 2 => section.or(role::of_title(label)),
            _ => *section,
        }
    }
}

fn text_of(block: &Block) -> &str {
    let text = block.content.as_ref().and_then(|it| it.text.as_deref());
    text.unwrap_or_default()
}
