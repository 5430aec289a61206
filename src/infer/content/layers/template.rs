//! Which headings and tags belong to a prompt's template, and which came with the text filled in.
//!
//! `# Documents` stands once in every version, so it opens a section. The heading of a retrieved
//! document stands in few versions, and `<doc>` stands in each many times, so neither does.
//! In a prompt without headings, banners such as `**Documents**` or `DOCUMENTS:` take their place.

use foldhash::{HashMap, HashSet};

use super::line::{Line, Opens, Title};
use super::prompts::Prompt;
use super::survey::{LineId, Survey};

/// A section in which more titles come and go holds documents that have titles of their own.
const MOST_OPTIONAL_TITLES: usize = 2;
/// A title that is followed by so many different lines heads a place, and not one document.
const MANY_FOLLOWERS: usize = 3;
/// Fewer banners than this stress a point, as `IMPORTANT:` does, and do not divide a prompt.
const FEWEST_BANNERS: usize = 3;

pub(super) struct Template {
    /// The shapes of its titles, each with whether nearly every version has it.
    titles: HashMap<u64, bool>,
    /// The deepest level of heading that opens a section.
    pub depth: u8,
    /// Whether headings or banners divide it, so that a tag under one is part of that one's section.
    pub has_headings: bool,
    /// Whether banners count among its titles.
    takes_banners: bool,
}

/// How one title is used across the versions of a prompt.
#[derive(Default)]
struct Tally {
    versions: usize,
    /// The versions that have it more than once.
    repeats: usize,
    sessions: HashSet<u32>,
    /// The first few different lines that came after it.
    followers: Vec<LineId>,
    /// Whether it ever stood directly under another title.
    opens_a_body: bool,
}

impl Template {
    pub fn of(prompt: &Prompt, survey: &Survey) -> Template {
        let template = Template::with(false, prompt, survey);
        let lines = survey.lines_of(prompt.versions[0]);
        let is_banner = |&&line: &&LineId| survey.line(line).title == Some(Title::Banner);
        if template.has_headings || lines.iter().filter(is_banner).count() < FEWEST_BANNERS {
            return template;
        }
        let with_banners = Template::with(true, prompt, survey);
        if with_banners.has_headings {
            with_banners
        } else {
            template
        }
    }

    fn with(takes_banners: bool, prompt: &Prompt, survey: &Survey) -> Template {
        let mut tallies: HashMap<u64, Tally> = HashMap::default();
        let mut sessions = HashSet::default();
        let mut outlines = HashSet::default();
        let mut senders = vec![Vec::new(); prompt.versions.len()];
        for sending in &prompt.sendings {
            senders[sending.version].push(sending.session);
        }
        for (&version, senders) in prompt.versions.iter().zip(&senders) {
            let lines = survey.lines_of(version);
            sessions.extend(senders.iter().copied());
            let places = titles_in(&lines, takes_banners, survey);
            let mut counts: HashMap<u64, usize> = HashMap::default();
            for &place in &places {
                let shape = survey.line(lines[place]).shape;
                let tally = tallies.entry(shape).or_default();
                let count = counts.entry(shape).or_default();
                *count += 1;
                tally.versions += usize::from(*count == 1);
                tally.repeats += usize::from(*count == 2);
                tally.sessions.extend(senders);
                tally.note_neighbours(&lines, place, takes_banners, survey);
            }
            outlines.insert(Vec::from_iter(places.iter().map(|&place| lines[place])));
        }

        let versions = prompt.versions.len();
        let is_usual = |tally: &Tally| {
            10 * tally.versions >= 9 * versions
                && 10 * tally.sessions.len() >= 9 * sessions.len()
                && 2 * tally.repeats <= tally.versions
        };
        let usual = tallies.iter().filter(|(_, tally)| is_usual(tally));
        let mut template = Template {
            titles: usual.map(|(&shape, _)| (shape, true)).collect(),
            depth: u8::MAX,
            has_headings: false,
            takes_banners,
        };
        template.choose_depth(&survey.lines_of(prompt.versions[0]), survey);

        // These are the other titles that could open a section, by the usual title before them.
        let mut others: HashMap<Option<u64>, HashSet<u64>> = HashMap::default();
        for outline in &outlines {
            let mut under = None;
            let titles = outline.iter().map(|&line| survey.line(line));
            for line in titles.filter(|line| template.is_shallow(line)) {
                if template.titles.contains_key(&line.shape) {
                    under = Some(line.shape);
                } else {
                    others.entry(under).or_default().insert(line.shape);
                }
            }
        }
        for shapes in others.values() {
            for &shape in shapes {
                let tally = &tallies[&shape];
                let heads_a_place =
                    tally.followers.len() == MANY_FOLLOWERS && 4 * tally.versions >= versions;
                let is_one_of_few = shapes.len() <= MOST_OPTIONAL_TITLES
                    && tally.sessions.len() >= sessions.len().min(2);
                if tally.repeats == 0 && !tally.opens_a_body && (heads_a_place || is_one_of_few) {
                    template.titles.insert(shape, false);
                }
            }
        }
        template
    }

    /// Whether nearly every version has this title.
    pub fn is_usual(&self, line: &Line) -> bool {
        self.titles.get(&line.shape) == Some(&true)
    }

    /// Whether a title is a tag, or a heading of a level that opens sections.
    pub fn is_shallow(&self, line: &Line) -> bool {
        !matches!(line.title, Some(Title::Heading(level)) if level > self.depth)
    }

    /// The places of its titles among the `lines` of a version, in order.
    pub fn places(&self, lines: &[LineId], survey: &Survey) -> Vec<usize> {
        // A document may quote a title. The real one stands among lines that are sent more often.
        let company = |place: usize| -> usize {
            let around = &lines[place.saturating_sub(1)..lines.len().min(place + 4)];
            around.iter().map(|&line| survey.line(line).requests).sum()
        };
        let mut best: HashMap<u64, usize> = HashMap::default();
        for place in titles_in(lines, self.takes_banners, survey) {
            let shape = survey.line(lines[place]).shape;
            if self.titles.contains_key(&shape) {
                let known = best.entry(shape).or_insert(place);
                if *known != place && company(place) > company(*known) {
                    *known = place;
                }
            }
        }
        let mut places = Vec::from_iter(best.into_values());
        places.sort_unstable();
        places
    }

    /// Sections open at the highest level that has two headings, so that one `#` over a whole
    /// prompt leaves the `##` under it to divide it. Headings inside tags do not count.
    fn choose_depth(&mut self, lines: &[LineId], survey: &Survey) {
        let mut places = self.places(lines, survey).into_iter().peekable();
        let mut levels = Vec::new();
        let mut banners = 0;
        let mut open_tag = None;
        for (place, &line) in lines.iter().enumerate() {
            let line = survey.line(line);
            if places.next_if_eq(&place).is_some() && open_tag.is_none() {
                match line.title {
                    Some(Title::Heading(level)) => levels.push(level),
                    Some(Title::Banner) => banners += 1,
                    Some(Title::Tag(name)) => open_tag = Some(name),
                    _ => {}
                }
            }
            open_tag.take_if(|name| line.closes == Some(*name));
        }
        levels.sort_unstable();
        self.depth = levels.get(1).or(levels.first()).map_or(u8::MAX, |it| *it);
        self.has_headings = levels.len() > 1 || banners >= FEWEST_BANNERS;
    }
}

impl Tally {
    fn note_neighbours(
        &mut self,
        lines: &[LineId],
        place: usize,
        takes_banners: bool,
        survey: &Survey,
    ) {
        if let Some(next) = lines.get(place + 1)
            && self.followers.len() < MANY_FOLLOWERS
            && !self.followers.contains(next)
        {
            self.followers.push(*next);
        }
        if let Some(&before) = lines[..place].last() {
            let before = survey.line(before);
            self.opens_a_body |= is_title(before, takes_banners) && before.closes.is_none();
        }
    }
}

fn is_title(line: &Line, takes_banners: bool) -> bool {
    line.may_open_section() || (takes_banners && line.title == Some(Title::Banner))
}

/// The places of all headings, and of all tags that are closed again. Comments in code are left out.
fn titles_in(lines: &[LineId], takes_banners: bool, survey: &Survey) -> Vec<usize> {
    let mut places = Vec::new();
    let mut closed = HashSet::default();
    let mut in_code = false;
    for (place, &line) in lines.iter().enumerate() {
        let line = survey.line(line);
        if line.is_fence {
            // Only a fence that names a language is sure to open code: a bare one may stand alone.
            in_code = !line.is_bare;
        } else if is_title(line, takes_banners) && (!in_code || line.opens >= Opens::Paragraph) {
            places.push(place);
        }
        if let Some(name) = line.closes {
            closed.insert(name);
        }
    }
    places.retain(|&place| match survey.line(lines[place]).title {
        Some(Title::Tag(name)) => closed.contains(&name),
        _ => true,
    });
    places
}
