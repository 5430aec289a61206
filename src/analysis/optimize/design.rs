//! A strategy that the search tries, as the TOML that it would write and in plain words.

use super::layout::{Layout, Section};
use super::marking::Marking;
use super::rewriting::Rewriting;
use crate::trace::Agent;
use crate::units::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Design {
    pub layout: Layout,
    pub markings: Vec<(Agent, Marking)>,
    pub rewriting: Rewriting,
}

impl Design {
    pub fn recorded(sections: &[Section], agents: &[Agent]) -> Design {
        Design {
            layout: Layout::recorded(sections),
            markings: agents.iter().map(|&it| (it, Marking::RECORDED)).collect(),
            rewriting: Rewriting::default(),
        }
    }

    /// The same with each kind of agent's marking taken from `marking_of` its place.
    pub fn marked(&self, marking_of: impl Fn(usize) -> Marking) -> Design {
        let mut design = self.clone();
        for (place, (_, marking)) in design.markings.iter_mut().enumerate() {
            *marking = marking_of(place);
        }
        design
    }

    pub fn laid_out(&self, layout: Layout) -> Design {
        Design {
            layout,
            ..self.clone()
        }
    }

    /// Whether both send the same prompts, and differ at most in markers and pings.
    pub fn assembles_like(&self, other: &Design) -> bool {
        self.layout == other.layout && self.rewriting == other.rewriting
    }

    /// The markings, with `None` for one that every agent has.
    fn distinct_markings(&self) -> Vec<(Option<Agent>, Marking)> {
        let mut all = self.markings.iter();
        match self.markings[..] {
            [(_, first), ..] if all.clone().all(|other| other.1 == first) => vec![(None, first)],
            _ => all.by_ref().map(|&(agent, it)| (Some(agent), it)).collect(),
        }
    }

    /// The strategy file, after its `version` and `about`.
    pub fn rules(&self, sections: &[Section]) -> String {
        let mut marks = Vec::new();
        let mut warms = Vec::new();
        for (agent, marking) in self.distinct_markings() {
            let only = agent.map_or(String::new(), |it| format!("\nagent = \"{}\"", it.name()));
            marks.extend(marking.mark_rules().into_iter().map(|rule| rule + &only));
            warms.extend(marking.warm_rules().into_iter().map(|rule| rule + &only));
        }
        let mut text = String::new();
        if self.layout.forks {
            text += "subagents = \"fork\"\n";
        }
        if marks.is_empty() {
            text += "mark = []\n";
        }
        for (table, rules) in [
            ("place", self.layout.rules(sections)),
            ("rewrite", self.rewriting.rules()),
            ("mark", marks),
            ("warm", warms),
        ] {
            text.extend(rules.iter().map(|rule| format!("\n[[{table}]]\n{rule}\n")));
        }
        text
    }

    /// What to change. `lifetimes` are the provider's short and long TTL.
    pub fn steps(&self, sections: &[Section], lifetimes: [Duration; 2]) -> Vec<String> {
        let mut steps = self.layout.steps(sections);
        steps.extend(self.rewriting.steps());
        for (agent, marking) in self.distinct_markings() {
            let whom = match agent {
                None => "",
                Some(Agent::Main) => " in main threads",
                Some(Agent::Subagent) => " in subagents",
            };
            steps.extend(marking.steps(whom, lifetimes));
        }
        steps
    }
}
