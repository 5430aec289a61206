//! Who sends each line of the system prompts, and which lines change within a conversation.
//!
//! A clock makes every prompt distinct, so prompts are held as passages, nearly all of them shared.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::naming::{self, Hint};
use crate::read::{Body, ContentStore, Fragment, List, MarkedFragment};
use crate::trace::{Changes, Name, Numbering, Trace};

/// What is known of a distinct line.
pub(super) struct Line {
    /// A hash without its digits, which makes every reading of a clock or counter one line.
    shape: u64,
    pub hint: Hint,
    pub tells_time: bool,
    /// [`Changes::Turn`] stands for any change within a conversation.
    pub changes: Changes,
    pub requests: usize,
    sessions: usize,
    /// The most sessions that any line beside it has.
    peers: usize,
    last_session: Option<u32>,
    /// The one user and the one client version that sent it, while there is only one.
    user: Option<Name>,
    version: Option<Name>,
}

struct Passage {
    parts: Arc<[MarkedFragment]>,
    /// The number of each part's line.
    lines: Vec<usize>,
}

/// A request's prompt, and its parent's where it carries on the same conversation.
pub(super) struct Step {
    pub from: usize,
    pub to: usize,
    pub turn: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub lines: Vec<Line>,
    line_numbers: Numbering<*const Fragment>,
    passages: Vec<Passage>,
    passage_numbers: Numbering<*const MarkedFragment>,
    /// Each distinct list of tools and system prompt, as the numbers of its passages.
    prompts: Vec<Box<[u32]>>,
    pub by_list: HashMap<List, usize>,
    pub steps: Vec<Step>,
    /// The shapes of lines that come or go within a conversation.
    restless: HashSet<u64>,
    many_users: bool,
    many_versions: bool,
}

impl Survey {
    pub fn of(
        trace: &Trace,
        bodies: &[(usize, Box<Body>)],
        continues: &[bool],
        store: &ContentStore,
    ) -> Survey {
        let mut survey = Survey::default();
        let mut prompts_of: HashMap<usize, [usize; 2]> = HashMap::default();
        for (&(index, ref body), &continues) in bodies.iter().zip(continues) {
            let request = &trace.requests[index];
            let own = [body.tools, body.system].map(|list| survey.prompt(list, store));
            if body.has_instructions {
                survey.prompt(body.kept.system, store);
            }
            let parent = request
                .parent
                .filter(|_| continues)
                .and_then(|parent| prompts_of.get(&parent.index()));
            survey.steps.extend(parent.map(|&[_, from]| Step {
                from,
                to: own[1],
                turn: request.turn,
            }));
            prompts_of.insert(index, own);
        }
        survey.count(
            trace,
            bodies
                .iter()
                .map(|&(index, _)| (index, prompts_of[&index]))
                .collect(),
        );
        survey.find_peers();
        let changed = survey.steps.iter().flat_map(|step| survey.changed(step));
        survey.restless = changed
            .map(|(_, _, line)| survey.lines[line].shape)
            .collect();
        for line in 0..survey.lines.len() {
            survey.lines[line].changes = survey.reach(&survey.lines[line]);
        }
        survey
    }

    pub fn prompts(&self) -> usize {
        self.prompts.len()
    }

    /// Each part of a prompt, with the number of its line.
    pub fn parts(&self, prompt: usize) -> impl Iterator<Item = (&MarkedFragment, usize)> {
        let passages = self.passages(&self.prompts[prompt]);
        passages.flat_map(|passage| passage.parts.iter().zip(passage.lines.iter().copied()))
    }

    /// The lines that only one of a step's prompts has: that prompt, the place in it, and the line.
    pub fn changed(&self, step: &Step) -> Vec<(usize, usize, usize)> {
        let (from, to) = (&self.prompts[step.from], &self.prompts[step.to]);
        // Prompts mostly differ in a line or two, so only what lies between equal ends is compared.
        let start = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let ends = from[start..].iter().rev().zip(to[start..].iter().rev());
        let end = ends.take_while(|(a, b)| a == b).count();
        let before: usize = self
            .passages(&from[..start])
            .map(|passage| passage.lines.len())
            .sum();
        let between = |prompt: usize| {
            let passages = &self.prompts[prompt];
            self.passages(&passages[start..passages.len() - end])
                .flat_map(|passage| &passage.lines)
        };
        let sides = [(step.from, step.to), (step.to, step.from)].into_iter();
        let missing = sides.flat_map(|(prompt, other)| {
            let others: HashSet<&usize> = between(other).collect();
            let own = between(prompt)
                .zip(before..)
                .filter(move |(line, _)| !others.contains(line));
            own.map(move |(&line, place)| (prompt, place, line))
        });
        missing.collect()
    }

    fn passages(&self, numbers: &[u32]) -> impl Iterator<Item = &Passage> {
        numbers
            .iter()
            .map(|&number| &self.passages[number as usize])
    }

    fn prompt(&mut self, list: List, store: &ContentStore) -> usize {
        if let Some(&known) = self.by_list.get(&list) {
            return known;
        }
        let passages = store
            .passages(list)
            .into_iter()
            .map(|parts| self.passage(parts))
            .collect();
        self.prompts.push(passages);
        self.by_list.insert(list, self.prompts.len() - 1);
        self.prompts.len() - 1
    }

    fn passage(&mut self, parts: Arc<[MarkedFragment]>) -> u32 {
        let number = self.passage_numbers.of(parts.as_ptr());
        if number as usize == self.passages.len() {
            let lines = parts.iter().map(|part| self.line(part)).collect();
            self.passages.push(Passage { parts, lines });
        }
        number
    }

    fn line(&mut self, part: &MarkedFragment) -> usize {
        let number = self.line_numbers.of(Arc::as_ptr(&part.fragment)) as usize;
        if number == self.lines.len() {
            let content = &part.fragment.content;
            let text = if content.label.is_none() {
                naming::text(part)
            } else {
                ""
            };
            let letters: Vec<u8> = text
                .trim()
                .bytes()
                .filter(|byte| !byte.is_ascii_digit())
                .collect();
            self.lines.push(Line {
                shape: xxh3_64(if text.is_empty() {
                    &content.digest.0
                } else {
                    &letters
                }),
                hint: naming::hint(text),
                tells_time: naming::tells_time(text),
                changes: Changes::Never,
                requests: 0,
                sessions: 0,
                peers: 0,
                last_session: None,
                user: None,
                version: None,
            });
        }
        number
    }

    fn count(&mut self, trace: &Trace, mut requests: Vec<(usize, [usize; 2])>) {
        let sessions = trace.number_threads(|thread| &thread.session);
        let session = |index: usize| sessions[trace.requests[index].thread];
        requests.sort_by_key(|&(index, _)| session(index));
        let (mut users, mut versions) = (HashSet::default(), HashSet::default());
        let mut uses = vec![(0, None); self.passages.len()];
        for &(index, prompts) in &requests {
            let request = &trace.requests[index];
            let user = &trace.thread(request).user;
            users.insert(user);
            versions.insert(&request.version);
            let sender = (request.thread, &request.version);
            for &passage in prompts.iter().flat_map(|&prompt| &self.prompts[prompt]) {
                let (count, last_sender) = &mut uses[passage as usize];
                *count += 1;
                if last_sender.replace(sender) == Some(sender) {
                    continue;
                }
                for &line in &self.passages[passage as usize].lines {
                    let line = &mut self.lines[line];
                    if line.sessions == 0 {
                        (line.user, line.version) = (user.clone(), request.version.clone());
                    }
                    line.sessions += usize::from(
                        line.last_session.replace(session(index)) != Some(session(index)),
                    );
                    line.user.take_if(|only| Some(&*only) != user.as_ref());
                    line.version
                        .take_if(|only| Some(&*only) != request.version.as_ref());
                }
            }
        }
        (self.many_users, self.many_versions) = (users.len() > 1, versions.len() > 1);
        for (passage, (count, _)) in self.passages.iter().zip(uses) {
            passage
                .lines
                .iter()
                .for_each(|&line| self.lines[line].requests += count);
        }
    }

    fn find_peers(&mut self) {
        let most = |passage: &Passage| {
            passage
                .lines
                .iter()
                .map(|&line| self.lines[line].sessions)
                .max()
        };
        let own: Vec<_> = self.passages.iter().map(most).collect();
        let mut peers = own.clone();
        for prompt in &self.prompts {
            let passages = || prompt.iter().map(|&passage| passage as usize);
            let most = passages().filter_map(|passage| own[passage]).max();
            passages().for_each(|passage| peers[passage] = peers[passage].max(most));
        }
        for (passage, most) in self.passages.iter().zip(peers) {
            for &line in &passage.lines {
                self.lines[line].peers = self.lines[line].peers.max(most.unwrap_or(0));
            }
        }
    }

    /// How widely a line is shared.
    fn reach(&self, line: &Line) -> Changes {
        match line {
            _ if self.restless.contains(&line.shape) => Changes::Turn,
            _ if line.sessions == line.peers => Changes::Never,
            Line { user: Some(_), .. } if self.many_users && !line.tells_time => Changes::User,
            Line { sessions: 1, .. } => Changes::Session,
            Line {
                tells_time: true, ..
            } => Changes::Session,
            Line {
                version: Some(_), ..
            } if self.many_versions => Changes::Release,
            _ => Changes::Project,
        }
    }
}
