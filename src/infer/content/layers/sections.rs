//! Cutting each version of a prompt into sections, at its template's titles and by a layer file.

use foldhash::HashMap;

use super::line::{Line, Opens, Title};
use super::prompts::Prompt;
use super::rules::LayerRules;
use super::survey::{LineId, Survey};
use super::template::Template;
use crate::trace::{Kind, Layer, Name, Numbering};

/// What tells a section from the others of its prompt, in every version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// The layer file's rule with this index covers it.
    Rule(usize),
    /// A layered log named it.
    Label(Name),
    /// It opens with the title of this shape.
    Titled(u64),
    /// It has no title, and comes after the section of the title with this shape.
    After(Option<u64>),
}

/// A place in a prompt, and each text that stood in it.
pub(super) struct Section {
    pub key: Key,
    pub texts: Vec<Vec<LineId>>,
    /// For each version that has it, an index into `texts`.
    pub text_in: HashMap<usize, u32>,
}

pub(super) struct Outline {
    /// In order of first appearance.
    pub sections: Vec<Section>,
    /// By version: each stretch of lines, as the index of its section and its length.
    pub stretches: Vec<Vec<(u32, u32)>>,
    /// The deepest level of heading that opens a section.
    pub depth: u8,
}

/// `heading_rules` gives, for each line of the survey, the rule whose `heading` it matches.
pub(super) fn find(
    prompt: &Prompt,
    survey: &Survey,
    rules: &LayerRules,
    heading_rules: &[Option<usize>],
) -> Outline {
    let template = Template::of(prompt, survey);
    let mut keys = Numbering::default();
    let mut sections: Vec<Section> = Vec::new();
    let mut numbers: Vec<HashMap<Vec<LineId>, u32>> = Vec::new();
    let mut all_stretches = Vec::new();
    for (index, &version) in prompt.versions.iter().enumerate() {
        let lines = survey.lines_of(version);
        let cutter = Cutter {
            survey,
            template: &template,
            titles: template.places(&lines, survey),
            lines: &lines,
        };
        let mut texts: HashMap<u32, Vec<LineId>> = HashMap::default();
        let mut stretches = Vec::new();
        let mut rest = &lines[..];
        for (key, length) in cutter.stretches(rules, heading_rules) {
            let section = keys.of(key.clone());
            if section as usize == sections.len() {
                numbers.push(HashMap::default());
                sections.push(Section {
                    key,
                    texts: Vec::new(),
                    text_in: HashMap::default(),
                });
            }
            let own;
            (own, rest) = rest.split_at(length);
            texts.entry(section).or_default().extend_from_slice(own);
            stretches.push((section, length as u32));
        }
        for (section, text) in texts {
            let numbers = &mut numbers[section as usize];
            let next = numbers.len() as u32;
            let number = *numbers.entry(text).or_insert(next);
            sections[section as usize].text_in.insert(index, number);
        }
        all_stretches.push(stretches);
    }
    for (section, numbers) in sections.iter_mut().zip(numbers) {
        let mut texts = Vec::from_iter(numbers);
        texts.sort_unstable_by_key(|&(_, number)| number);
        section.texts = texts.into_iter().map(|(text, _)| text).collect();
    }
    Outline {
        sections,
        stretches: all_stretches,
        depth: template.depth,
    }
}

/// One version of a prompt.
struct Cutter<'a> {
    survey: &'a Survey,
    template: &'a Template,
    lines: &'a [LineId],
    /// The places of the template's titles, in order.
    titles: Vec<usize>,
}

impl Cutter<'_> {
    fn line(&self, place: usize) -> &Line {
        self.survey.line(self.lines[place])
    }

    /// Each stretch of lines that belongs to one section, with its length.
    fn stretches(&self, rules: &LayerRules, heading_rules: &[Option<usize>]) -> Vec<(Key, usize)> {
        let found = self.by_titles();
        let is_layered = (0..self.lines.len()).any(|place| self.line(place).label().is_some());
        if rules.is_empty() && !is_layered {
            return found;
        }
        let mut named = self.by_heading_rules(heading_rules, &found);
        rules.apply_patterns(&mut named, |place| self.line(place).text());
        let keys = found
            .iter()
            .flat_map(|(key, length)| std::iter::repeat_n(key, *length));
        let mut stretches = Vec::new();
        for (place, (key, rule)) in keys.zip(named).enumerate() {
            let line = self.line(place);
            let key = match (line.label(), rule) {
                _ if line.fragment.kind == Kind::Tool => Key::Label(Layer::TOOLS.into()),
                (Some(label), _) => Key::Label(label.clone()),
                (None, Some(rule)) => Key::Rule(rule),
                (None, None) => key.clone(),
            };
            push(&mut stretches, &key);
        }
        stretches
    }

    /// A heading's section ends at the next title or content block, and a tag's where it is closed.
    fn by_titles(&self) -> Vec<(Key, usize)> {
        let mut stretches = Vec::new();
        let mut titles = self.titles.iter().peekable();
        let mut key = Key::After(None);
        let mut last_usual = None;
        // This is the title of the open section.
        let mut open: Option<Title> = None;
        let mut was_closed = false;
        for place in 0..self.lines.len() {
            let line = self.line(place);
            let in_tag = matches!(open, Some(Title::Tag(_)));
            // A separator after a section goes with it.
            if !line.is_bare && !in_tag && (was_closed || line.opens == Opens::Block) {
                key = Key::After(last_usual);
                open = None;
                was_closed = false;
            }
            if titles.next_if_eq(&&place).is_some() && self.opens_section(line, open) {
                key = Key::Titled(line.shape);
                open = line.title;
                if self.template.is_usual(line) {
                    last_usual = Some(line.shape);
                }
            }
            push(&mut stretches, &key);
            if line
                .closes
                .is_some_and(|name| open == Some(Title::Tag(name)))
            {
                open = None;
                was_closed = true;
            }
        }
        stretches
    }

    fn opens_section(&self, line: &Line, open: Option<Title>) -> bool {
        match (open, line.title) {
            (Some(Title::Tag(_)), _) => false,
            (Some(_), Some(Title::Tag(_))) => !self.template.has_headings,
            _ => self.template.is_shallow(line),
        }
    }

    /// For each line, the rule whose heading it stands under. `found` are the sections by titles.
    fn by_heading_rules(
        &self,
        heading_rules: &[Option<usize>],
        found: &[(Key, usize)],
    ) -> Vec<Option<usize>> {
        let rule_at = |place: usize| heading_rules[self.lines[place] as usize];
        // A rule that matches a title of the template matches no quotation of that title.
        let titled: Vec<usize> = self.titles.iter().filter_map(|&it| rule_at(it)).collect();
        let starts = found.iter().scan(0, |start, (_, length)| {
            Some(std::mem::replace(start, *start + length))
        });
        let mut starts = starts.peekable();
        let mut titles = self.titles.iter().peekable();
        let mut open: Option<(usize, Option<Title>)> = None;
        let mut was_closed = false;
        let mut named = Vec::with_capacity(self.lines.len());
        for place in 0..self.lines.len() {
            let line = self.line(place);
            let is_title = titles.next_if_eq(&&place).is_some();
            let starts_section = starts.next_if_eq(&place).is_some();
            open.take_if(|(_, title)| match (*title, line.title) {
                (Some(Title::Tag(_)), _) => was_closed && !line.is_bare,
                _ if line.opens == Opens::Block && !line.is_bare => true,
                (Some(Title::Heading(own)), Some(Title::Heading(level))) => {
                    is_title && level <= own
                }
                (_, Some(Title::Heading(_))) => is_title,
                _ => starts_section,
            });
            if let Some(rule) = rule_at(place).filter(|rule| is_title || !titled.contains(rule)) {
                open = Some((rule, line.title));
                was_closed = false;
            }
            named.push(open.map(|(rule, _)| rule));
            if let Some((_, Some(Title::Tag(name)))) = open {
                was_closed |= line.closes == Some(name);
            }
        }
        named
    }
}

/// Adds a line of the section `key`.
fn push(stretches: &mut Vec<(Key, usize)>, key: &Key) {
    match stretches.last_mut() {
        Some((last, length)) if last == key => *length += 1,
        _ => stretches.push((key.clone(), 1)),
    }
}
