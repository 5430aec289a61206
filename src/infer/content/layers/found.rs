//! The layers of one prompt: their names, their rates of change, and their lines in each version.

use foldhash::{HashMap, HashSet};

use super::cells::{self, Cell, Gauge};
use super::line::{Line, Title};
use super::parts::{self, Part};
use super::prompts::Prompt;
use super::rate::Audience;
use super::rules::LayerRules;
use super::sections::{Key, Outline, Section};
use super::survey::Survey;
use crate::trace::{Changes, Layer, Name, role};

const MOST_NAME_WORDS: usize = 4;
const LONGEST_WORD: usize = 30;
/// Names that mean something else wherever a layer is named.
const RESERVED: [&str; 4] = [Layer::TOOLS, Layer::PREFIX, Layer::SCAFFOLD, "settings"];

/// Where a layer's name comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// The layer file's rule with this index.
    Rule(usize),
    /// A layered log.
    Label,
    Title,
    Role,
}

/// A layer of one prompt.
pub(super) struct Found {
    pub name: Name,
    pub source: Source,
    pub changes: Changes,
    pub roles: Vec<&'static str>,
    /// The heading or tag that opens it, if it is all that stands under that.
    pub heading: Option<Name>,
}

pub(super) struct FoundLayers {
    pub layers: Vec<Found>,
    /// By version: each run of lines, as an index into `layers` and its length.
    pub runs: Vec<Vec<(u32, u32)>>,
}

/// One part of a section: an index into the layers, and how many lines it has in each text.
type Extent = (u32, Vec<u32>);

struct Finder<'a> {
    prompt: &'a Prompt,
    audience: Audience<'a>,
    survey: &'a Survey,
    depth: u8,
    layers: Vec<Found>,
    /// How many sections or parts have asked for each name.
    taken: HashMap<String, usize>,
}

pub(super) fn find(
    prompt: &Prompt,
    outline: &Outline,
    survey: &Survey,
    rules: &LayerRules,
) -> FoundLayers {
    let mut finder = Finder {
        prompt,
        audience: Audience::new(&prompt.sendings, prompt.versions.len()),
        survey,
        depth: outline.depth,
        layers: Vec::new(),
        taken: rules.span_names().map(|it| (it.to_string(), 1)).collect(),
    };
    // Sections with titles are named first, so that text without one cannot take their names.
    let mut order = Vec::from_iter(0..outline.sections.len());
    order.sort_by_key(|&index| matches!(outline.sections[index].key, Key::After(_)));
    let mut extents = vec![Vec::new(); order.len()];
    for index in order {
        let section = &outline.sections[index];
        extents[index] = match &section.key {
            &Key::Rule(rule) => finder.given(section, &rules.get(rule).name, Source::Rule(rule)),
            Key::Label(label) => finder.given(section, label, Source::Label),
            Key::Titled(_) | Key::After(_) => finder.divided(section),
        };
    }
    let versions = 0..prompt.versions.len();
    FoundLayers {
        layers: finder.layers,
        runs: Vec::from_iter(versions.map(|version| runs(version, outline, &extents))),
    }
}

impl Finder<'_> {
    /// A section that a user named is one layer.
    fn given(&mut self, section: &Section, name: &Name, source: Source) -> Vec<Extent> {
        let lengths = Vec::from_iter(section.texts.iter().map(|text| text.len() as u32));
        let starts = vec![0; lengths.len()];
        self.layers.push(Found {
            name: name.clone(),
            source,
            changes: self.measure(section, &starts, &lengths, **name == *role::CLOCK),
            roles: Vec::new(),
            heading: None,
        });
        vec![(self.layers.len() as u32 - 1, lengths)]
    }

    fn divided(&mut self, section: &Section) -> Vec<Extent> {
        let gauge = Gauge {
            section,
            sendings: &self.prompt.sendings,
            survey: self.survey,
        };
        let cells = gauge.cells();
        let first = self.survey.line(section.texts[0][0]);
        let title = matches!(section.key, Key::Titled(_)).then_some(first);
        let parts = parts::join(&cells, title.is_some(), self.survey);
        // With one session, nothing shows that a title is the template's and not one person's text.
        let sendings = &self.prompt.sendings;
        let is_shared = sendings.iter().any(|it| it.session != sendings[0].session);
        let public_name =
            |title: &Line| name_of(title).filter(|name| is_shared || Layer::is_common_name(name));
        let own_name = title.and_then(public_name).map(|name| self.unique(&name));

        let mut extents = Vec::new();
        let mut starts = vec![0; section.texts.len()];
        let mut last_fixed: Option<usize> = None;
        for part in &parts {
            let lengths = lengths(&cells[part.cells.clone()], starts.len());
            let changes = self.measure(section, &starts, &lengths, part.is_clock);
            for (start, length) in starts.iter_mut().zip(&lengths) {
                *start += length;
            }
            // Fixed text that goes on after a value in its midst is still the same layer.
            if let Some(layer) = last_fixed
                && !part.stands_apart
                && self.layers[layer].changes == changes
            {
                extents.push((layer as u32, lengths));
                continue;
            }
            let is_whole = parts.len() == 1;
            let subtitle = match part.title {
                Some(line) if title.is_none() || !is_whole => Some(self.survey.line(line)),
                _ => None,
            };
            let subtitle = subtitle.filter(|it| title.is_none_or(|own| own.shape != it.shape));
            let roles = roles(part, changes, subtitle.into_iter().chain(title));
            let (name, source) = match (subtitle.and_then(public_name), &own_name) {
                (_, Some(name)) if is_whole => (name.clone(), Source::Title),
                _ if part.is_clock => (self.unique(role::CLOCK), Source::Role),
                (Some(name), _) => (self.unique(&name), Source::Title),
                (None, Some(name)) => (name.clone(), Source::Title),
                (None, None) => (self.unique(roles[0]), Source::Role),
            };
            if changes.is_stable() {
                last_fixed = Some(self.layers.len());
            }
            extents.push((self.layers.len() as u32, lengths));
            self.layers.push(Found {
                name,
                source,
                changes,
                roles,
                heading: match title {
                    Some(title) if is_whole => self.heading(title, section),
                    _ => None,
                },
            });
        }
        extents
    }

    /// How often some lines of a section change. That the section is missing is a change too.
    fn measure(
        &self,
        section: &Section,
        starts: &[u32],
        lengths: &[u32],
        is_clock: bool,
    ) -> Changes {
        let places = section.texts.iter().zip(starts).zip(lengths);
        let hashes = Vec::from_iter(places.map(|((text, &start), &length)| {
            cells::hash(&text[start as usize..][..length as usize], self.survey)
        }));
        let versions = section
            .text_in
            .iter()
            .map(|(&version, &text)| (version, text as usize));
        let filled = versions.filter(|&(_, text)| lengths[text] > 0);
        let texts = filled.map(|(version, text)| (version, hashes[text]));
        self.audience.measure(is_clock, &texts.collect())
    }

    /// What a layer file's `heading` would be. One above the deepest level would take in more.
    fn heading(&self, title: &Line, section: &Section) -> Option<Name> {
        let is_deepest = !matches!(title.title, Some(Title::Heading(level)) if level < self.depth);
        let firsts = section
            .texts
            .iter()
            .map(|it| self.survey.line(it[0]).content);
        let is_fixed = HashSet::from_iter(firsts).len() == 1;
        (is_deepest && is_fixed && title.closes.is_none()).then(|| title.text().trim().into())
    }

    /// `name`, with a number if the prompt has a layer of that name already.
    fn unique(&mut self, name: &str) -> Name {
        let count = self.taken.entry(name.to_owned()).or_default();
        *count += 1;
        match *count {
            1 => name.into(),
            count => self.unique(&format!("{name}-{count}")),
        }
    }
}

/// `titles` are those that a part stands under, the nearest first. There is at least one role.
fn roles<'a>(
    part: &Part,
    changes: Changes,
    mut titles: impl Iterator<Item = &'a Line>,
) -> Vec<&'static str> {
    let by_title = titles.find_map(|title| role::of_title(title.title_words()?));
    let mut roles = Vec::from_iter(by_title);
    if by_title.is_none() && !part.is_clock {
        roles.push(role::of_rate(changes));
    }
    if part.has_clock && by_title != Some(role::MEMORY) {
        roles.push(role::CLOCK);
    }
    roles
}

/// A title's first few words, as in `what-you-remember`. Numbering and long numbers are left out.
fn name_of(title: &Line) -> Option<String> {
    let words = title.title_words()?.to_lowercase().replace('\'', "");
    let words = words.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words = words
        .skip_while(|word| !word.contains(char::is_alphabetic))
        .filter(|word| (1..=LONGEST_WORD).contains(&word.chars().count()))
        .filter(|word| word.matches(char::is_numeric).count() <= 2);
    let name = Vec::from_iter(words.take(MOST_NAME_WORDS)).join("-");
    if RESERVED.contains(&&*name) {
        return Some(format!("{name}-section"));
    }
    (!name.is_empty()).then_some(name)
}

/// How many lines some cells have together, in each of so many texts.
fn lengths(cells: &[Cell], texts: usize) -> Vec<u32> {
    let fixed = cells.iter().filter(|cell| cell.lengths.is_empty()).count();
    let mut lengths = vec![fixed as u32; texts];
    for cell in cells {
        for (sum, length) in lengths.iter_mut().zip(&cell.lengths) {
            *sum += length;
        }
    }
    lengths
}

/// The runs of one version. A section's lines may be in several stretches, with others between.
fn runs(version: usize, outline: &Outline, extents: &[Vec<Extent>]) -> Vec<(u32, u32)> {
    // For each section, this is the part that is next, and how many of its lines have been used.
    let mut cursors: HashMap<u32, (usize, u32)> = HashMap::default();
    let mut runs = Vec::new();
    for &(section, mut left) in &outline.stretches[version] {
        let text = outline.sections[section as usize].text_in[&version];
        let (part, used) = cursors.entry(section).or_default();
        while left > 0 {
            let (layer, lengths) = &extents[section as usize][*part];
            let taken = left.min(lengths[text as usize] - *used);
            if taken == 0 {
                *part += 1;
                *used = 0;
            } else {
                runs.push((*layer, taken));
                *used += taken;
                left -= taken;
            }
        }
    }
    runs
}
