//! The distinct system prompts of a log, as numbered lines, and who sent each.
//!
//! A clock makes every system prompt distinct, so they are held as passages, nearly all shared.

use foldhash::HashMap;

use super::line::Line;
use crate::read::{Body, ContentStore, Fragment, List, MarkedFragment};
use crate::trace::{Agent, Name, Numbering, ThreadId, Trace};
use crate::units::Tokens;

/// An index into [`Survey::lines`].
pub(super) type LineId = u32;

/// One distinct system prompt.
pub(super) struct Version {
    pub list: List,
    passages: Box<[u32]>,
    /// The index of its first sending.
    pub first_sending: usize,
}

/// One request, as far as it bears on layers. Sessions, users, projects and releases are numbered.
#[derive(Clone, Copy)]
pub(super) struct Sending {
    pub version: usize,
    /// The version that its parent sent, if it carries on the same conversation.
    pub previous: Option<usize>,
    pub turn: bool,
    /// The size of its whole prompt, if a bill gives that.
    pub size: Tokens,
    pub tools: List,
    pub agent: Agent,
    pub thread: ThreadId,
    pub session: u32,
    pub user: u32,
    pub project: u32,
    pub release: u32,
}

#[derive(Default)]
pub(super) struct Survey {
    pub lines: Vec<Line>,
    pub versions: Vec<Version>,
    /// In time order.
    pub sendings: Vec<Sending>,
    passages: Vec<Box<[LineId]>>,
    line_numbers: Numbering<*const Fragment>,
    passage_numbers: Numbering<*const MarkedFragment>,
    version_numbers: Numbering<List>,
}

impl Survey {
    /// `continues` says, for each of the `bodies`, whether it carries on its parent's conversation.
    pub fn of(
        trace: &Trace,
        bodies: &[(usize, Box<Body>)],
        continues: &[bool],
        store: &ContentStore,
    ) -> Survey {
        let mut survey = Survey::default();
        let sessions = trace.number_threads(|thread| &thread.session);
        let users = trace.number_threads(|thread| &thread.user);
        let projects = trace.number_threads(|thread| &thread.project);
        let mut releases: Numbering<&Option<Name>> = Numbering::default();
        let mut version_of: HashMap<usize, usize> = HashMap::default();
        for (&(index, ref body), &continues) in bodies.iter().zip(continues) {
            let request = &trace.requests[index];
            let previous = match request.parent {
                Some(parent) if continues => version_of.get(&parent.index()).copied(),
                _ => None,
            };
            let sending = Sending {
                version: survey.version(body.system, store),
                previous,
                turn: request.turn,
                size: request.size,
                tools: body.tools,
                agent: trace.thread(request).agent,
                thread: request.thread,
                session: sessions[request.thread],
                user: users[request.thread],
                project: projects[request.thread],
                release: releases.of(&request.version),
            };
            version_of.insert(index, sending.version);
            survey.sendings.push(sending);
            if body.has_instructions {
                // What the server keeps of the system prompt needs layers too.
                let version = survey.version(body.kept.system, store);
                if survey.versions[version].first_sending == survey.sendings.len() {
                    survey.sendings.push(Sending {
                        version,
                        previous: None,
                        ..sending
                    });
                }
            }
        }
        survey.count();
        survey
    }

    /// The survey of a single system prompt, which no request has sent yet.
    pub fn of_one(lines: Vec<Line>) -> Survey {
        Survey {
            passages: vec![(0..lines.len() as LineId).collect()],
            versions: vec![Version {
                list: List::default(),
                passages: [0].into(),
                first_sending: 0,
            }],
            lines,
            ..Survey::default()
        }
    }

    pub fn line(&self, id: LineId) -> &Line {
        &self.lines[id as usize]
    }

    pub fn lines_of(&self, version: usize) -> Vec<LineId> {
        let mut lines = Vec::new();
        for &passage in &self.versions[version].passages {
            lines.extend_from_slice(&self.passages[passage as usize]);
        }
        lines
    }

    pub fn first_sending(&self, version: usize) -> &Sending {
        &self.sendings[self.versions[version].first_sending]
    }

    fn version(&mut self, list: List, store: &ContentStore) -> usize {
        let number = self.version_numbers.of(list) as usize;
        if number == self.versions.len() {
            let passages = store.passages(list);
            let passages = passages.iter().map(|parts| self.passage(parts)).collect();
            self.versions.push(Version {
                list,
                passages,
                first_sending: self.sendings.len(),
            });
        }
        number
    }

    /// The store keeps each passage and fragment at one address for as long as it lives.
    fn passage(&mut self, parts: &[MarkedFragment]) -> u32 {
        let number = self.passage_numbers.of(parts.as_ptr());
        if number as usize == self.passages.len() {
            let number_of = |part: &MarkedFragment| {
                let id = self.line_numbers.of(&raw const *part.fragment);
                if id as usize == self.lines.len() {
                    self.lines.push(Line::new(part.fragment.clone()));
                }
                id
            };
            let lines = parts.iter().map(number_of).collect();
            self.passages.push(lines);
        }
        number
    }

    fn count(&mut self) {
        let mut uses = vec![(0, 0); self.passages.len()];
        for sending in &self.sendings {
            for &passage in &self.versions[sending.version].passages {
                let (requests, turns) = &mut uses[passage as usize];
                *requests += 1;
                *turns += usize::from(sending.turn || sending.previous.is_none());
            }
        }
        for (passage, (requests, turns)) in self.passages.iter().zip(uses) {
            for &line in passage {
                self.lines[line as usize].requests += requests;
                self.lines[line as usize].turns += turns;
            }
        }
    }
}
