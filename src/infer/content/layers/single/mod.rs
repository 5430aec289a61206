//! Finding the layers of a single prompt, by landmarks and by a layer file.

mod matching;
mod surveying;

use std::ops::Range;
use std::sync::Arc;

use matching::Sign;
pub(crate) use surveying::{first_holders, landmarks_of};

use super::line::Line;
use super::prompts::Prompt;
use super::rules::LayerRules;
use super::sections::{self, Key};
use super::survey::Survey;
use crate::read::ParsedBlock;
use crate::trace::{Agent, Boundary, Changes, Kind, Landmark, Landmarks, Name, cuts};

/// A layer as far as landmarks and a layer file describe it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Described {
    pub name: Name,
    pub changes: Option<Changes>,
    pub roles: Vec<Name>,
    pub fresh: bool,
    pub pinned: bool,
}

/// Some lines of one content block.
pub(crate) struct Stretch {
    pub block: usize,
    pub bytes: Range<usize>,
    /// `None` for text that nothing names.
    pub layer: Option<Described>,
    /// Whether it opens with a heading.
    pub is_headed: bool,
}

pub(crate) struct Located {
    /// The index of the prompt whose landmarks fit, and the agent that they name.
    pub prompt: Option<usize>,
    pub agent: Option<Agent>,
    /// All the text, in order.
    pub stretches: Vec<Stretch>,
}

#[derive(Clone, Copy)]
pub(crate) struct Locator<'a> {
    pub landmarks: &'a Landmarks,
    pub rules: &'a LayerRules,
}

/// A line of a content block, with the white space before it.
struct Piece<'a> {
    block: usize,
    start: usize,
    text: &'a str,
}

impl Locator<'_> {
    /// Whether it has nothing to go by.
    pub fn is_blind(&self) -> bool {
        self.landmarks.prompt.is_empty() && self.rules.is_empty()
    }

    /// Every layer that it could find in a prompt that `fits` some landmarks, or in one that does not.
    pub fn findable(&self, fits: bool) -> Vec<Described> {
        let mut layers = Vec::from_iter(self.rules.spans().map(|rule| self.by_rule(rule)));
        if fits {
            layers.extend(self.landmarks.layers().map(|it| self.by_landmark(it, None)));
        }
        layers
    }

    /// `blocks` are the texts of a system prompt's content blocks.
    pub fn locate(&self, blocks: &[&str]) -> Located {
        let pieces = pieces_of(blocks);
        let survey = Survey::of_one(pieces.iter().map(Piece::line).collect());
        let lines = &survey.lines;
        let headings = Vec::from_iter(lines.iter().map(|it| self.rules.of_heading(it.text())));
        let signs = Vec::from_iter(lines.iter().map(Sign::of));
        let fit = matching::best_fit(&self.landmarks.prompt, &signs);

        let mut layers = vec![None; lines.len()];
        let mut settled = Vec::new();
        for (landmark, run) in fit.iter().flat_map(|fit| &fit.runs) {
            // The log showed where this section ends, which its heading alone cannot.
            let mut namesakes = fit.iter().flat_map(|fit| &fit.runs);
            let opening = namesakes.find(|(other, _)| other.name == landmark.name);
            let heading = opening.and_then(|(_, run)| headings[run.start]);
            let layer = self.by_landmark(landmark, heading);
            settled.push(layer.name.clone());
            layers[run.clone()].fill(Some(layer));
        }
        for (rule, run) in self.ruled(&survey, &headings) {
            let layer = self.by_rule(rule);
            if !settled.contains(&layer.name) {
                layers[run].fill(Some(layer));
            }
        }

        let mut stretches: Vec<Stretch> = Vec::new();
        for ((piece, layer), line) in pieces.iter().zip(layers).zip(lines) {
            let end = piece.start + piece.text.len();
            match stretches.last_mut() {
                Some(last) if last.block == piece.block && last.layer == layer => {
                    last.bytes.end = end;
                }
                _ => stretches.push(Stretch {
                    block: piece.block,
                    bytes: piece.start..end,
                    layer,
                    is_headed: line.is_heading(),
                }),
            }
        }
        let prompt = fit.map(|fit| fit.prompt);
        Located {
            prompt,
            agent: prompt.and_then(|index| self.landmarks.prompt[index].agent),
            stretches,
        }
    }

    /// The lines that each `heading` or `pattern` covers, cut as the prompts of a log are.
    fn ruled(&self, survey: &Survey, headings: &[Option<usize>]) -> Vec<(usize, Range<usize>)> {
        if self.rules.spans().next().is_none() {
            return Vec::new();
        }
        let prompt = Prompt {
            versions: vec![0],
            sendings: Vec::new(),
        };
        let outline = sections::find(&prompt, survey, self.rules, headings);
        let mut end = 0;
        let ruled = outline.stretches[0].iter().filter_map(|&(section, lines)| {
            let start = end;
            end += lines as usize;
            match outline.sections[section as usize].key {
                Key::Rule(rule) => Some((rule, start..end)),
                _ => None,
            }
        });
        ruled.collect()
    }

    fn by_rule(&self, index: usize) -> Described {
        let rule = self.rules.get(index);
        Described {
            name: rule.name.clone(),
            changes: rule.changes,
            roles: Vec::new(),
            fresh: rule.fresh,
            pinned: rule.pinned,
        }
    }

    /// A rule of the layer file may rename or restrict it. `heading` is one that its title matches.
    fn by_landmark(&self, landmark: &Landmark, heading: Option<usize>) -> Described {
        let rule = self.rules.named(&landmark.name);
        let rule = rule.or(self.rules.of_found(&landmark.name)).or(heading);
        let ruled = rule.map(|rule| self.by_rule(rule));
        let ruled = ruled.as_ref();
        Described {
            name: ruled.map_or(&landmark.name, |it| &it.name).clone(),
            changes: ruled.and_then(|it| it.changes).or(Some(landmark.changes)),
            roles: landmark.roles.clone(),
            fresh: ruled.is_some_and(|it| it.fresh),
            pinned: ruled.is_some_and(|it| it.pinned),
        }
    }
}

fn pieces_of<'a>(blocks: &[&'a str]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for (block, whole) in blocks.iter().enumerate() {
        let mut start = 0;
        for text in cuts::pieces(whole) {
            pieces.push(Piece { block, start, text });
            start += text.len();
        }
    }
    pieces
}

impl Piece<'_> {
    fn line(&self) -> Line {
        let opens = match self.start {
            0 => Boundary::Block,
            _ => Boundary::Cut,
        };
        let block = ParsedBlock::new(Kind::System, opens, String::new());
        Line::new(Arc::new(block.fragment(self.text, opens, true)))
    }
}
