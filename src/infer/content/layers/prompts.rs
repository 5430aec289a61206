//! Telling an application's prompts apart: its agents, routes and helper calls.
//!
//! Two system prompts are versions of one prompt if they share most of their weight. A line weighs
//! its size times the square of the turns that sent it, so a template outweighs what is filled in.
//!
//! For example, 100 calls have 50 tokens of instructions and 2,000 of documents, each document sent
//! twice. The instructions weigh 50 × 100² = 500,000 and the documents 2,000 × 2² = 8,000, so any two
//! calls share 98% of their weight, though only 2% of their text.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::line::Line;
use super::survey::{LineId, Sending, Survey};
use crate::trace::{Agent, Numbering};
use crate::units::Tokens;

/// The share of weight that two versions need in common, by what else is known of them.
const IN_ONE_CONVERSATION: f64 = 0.05;
const WITH_THE_SAME_TITLES: f64 = 0.15;
const BY_DEFAULT: f64 = 0.5;
const WITH_ANOTHER_AGENT_OR_TITLE: f64 = 0.9;
/// A line that more prompts have says nothing of which one a version belongs to.
const MOST_PROMPTS_A_LINE: usize = 8;
/// So many texts that no second conversation sent are one prompt that is written anew each time.
const MANY_ONE_OFFS: usize = 8;

/// One prompt, and all the requests that sent some version of it.
#[derive(Default)]
pub(super) struct Prompt {
    /// Indices into the survey's versions.
    pub versions: Vec<usize>,
    /// Here `version` and `previous` index `versions`.
    pub sendings: Vec<Sending>,
}

impl Prompt {
    /// The tokens of all its requests. One without a bill counts as its system prompt alone.
    pub fn tokens_sent(&self, survey: &Survey) -> Tokens {
        let size = |&version: &usize| {
            let lines = survey.lines_of(version).into_iter();
            Tokens(lines.map(|line| survey.line(line).tokens()).sum())
        };
        let sizes = Vec::from_iter(self.versions.iter().map(size));
        let sendings = self.sendings.iter();
        sendings.map(|it| it.size.max(sizes[it.version])).sum()
    }
}

/// What a version is compared by. A prompt is known by its first version.
struct Traits {
    version: usize,
    weight: f64,
    /// The shapes of the headings and tags of its template.
    titles: Vec<u64>,
}

struct Grouping<'a> {
    survey: &'a Survey,
    /// By line, a number that it shares with the lines that count as the same.
    likeness: Vec<u32>,
    /// By likeness: its weight, the prompts that have it, and the last version that was seen to.
    weights: Vec<f64>,
    owners: Vec<Vec<usize>>,
    last_seen: Vec<usize>,
    founders: Vec<Traits>,
    prompt_of: Vec<usize>,
}

/// The prompts, in order of first use.
pub(super) fn find(survey: &Survey) -> Vec<Prompt> {
    let mut grouping = Grouping::new(survey);
    (0..survey.versions.len()).for_each(|version| grouping.add(version));
    let prompt_of = with_one_offs_pooled(grouping.prompt_of, survey);

    let mut numbers = Numbering::default();
    let mut prompts: Vec<Prompt> = Vec::new();
    let mut places = Vec::new();
    for (version, &prompt) in prompt_of.iter().enumerate() {
        let number = numbers.of(prompt) as usize;
        if number == prompts.len() {
            prompts.push(Prompt::default());
        }
        places.push((number, prompts[number].versions.len()));
        prompts[number].versions.push(version);
    }
    for sending in &survey.sendings {
        let (prompt, version) = places[sending.version];
        let previous = sending.previous.map(|previous| places[previous]);
        let previous = previous.filter(|&(other, _)| other == prompt);
        prompts[prompt].sendings.push(Sending {
            version,
            previous: previous.map(|(_, version)| version),
            ..*sending
        });
    }
    prompts
}

impl<'a> Grouping<'a> {
    fn new(survey: &'a Survey) -> Grouping<'a> {
        let mut numbers = Numbering::default();
        let mut totals: Vec<(f64, f64)> = Vec::new();
        let mut number_of = |line: &Line| {
            let likeness = if line.tells_time {
                line.shape
            } else {
                line.content
            };
            let size = if line.is_bare { 0 } else { line.tokens() };
            let number = numbers.of(likeness);
            if number as usize == totals.len() {
                totals.push((size as f64, 0.0));
            }
            totals[number as usize].1 += line.turns as f64;
            number
        };
        let likeness = survey.lines.iter().map(&mut number_of).collect();
        // A line that stands many times in a prompt would otherwise outweigh all the rest.
        let is_turn = |it: &&Sending| it.turn || it.previous.is_none();
        let all_turns = survey.sendings.iter().filter(is_turn).count() as f64;
        let weight = |&(size, turns): &(f64, f64)| size * turns.clamp(1.0, all_turns).powi(2);
        Grouping {
            survey,
            likeness,
            weights: totals.iter().map(weight).collect(),
            owners: vec![Vec::new(); totals.len()],
            last_seen: vec![usize::MAX; totals.len()],
            founders: Vec::new(),
            prompt_of: Vec::new(),
        }
    }

    fn add(&mut self, version: usize) {
        let lines = self.survey.lines_of(version);
        let mut own = Traits {
            version,
            weight: 0.0,
            titles: template_titles(&lines, self.survey),
        };
        let previous = self.survey.first_sending(version).previous;
        let mut shared = Vec::from_iter(previous.map(|it| (self.prompt_of[it], 0.0)));
        for &line in &lines {
            let likeness = self.likeness[line as usize] as usize;
            if std::mem::replace(&mut self.last_seen[likeness], version) == version {
                continue;
            }
            let weight = self.weights[likeness];
            own.weight += weight;
            for &owner in &self.owners[likeness] {
                match shared.iter_mut().find(|(prompt, _)| *prompt == owner) {
                    Some((_, sum)) => *sum += weight,
                    None => shared.push((owner, weight)),
                }
            }
        }
        let fits = shared.into_iter().filter_map(|(prompt, weight)| {
            let share = weight / own.weight.max(self.founders[prompt].weight).max(1.0);
            (share >= self.share_needed(&own, prompt)).then_some((prompt, share))
        });
        if let Some((prompt, _)) = fits.max_by(|a, b| a.1.total_cmp(&b.1)) {
            self.prompt_of.push(prompt);
            return;
        }
        let prompt = self.founders.len();
        for &line in &lines {
            let owners = &mut self.owners[self.likeness[line as usize] as usize];
            if owners.len() < MOST_PROMPTS_A_LINE && owners.last() != Some(&prompt) {
                owners.push(prompt);
            }
        }
        self.founders.push(own);
        self.prompt_of.push(prompt);
    }

    fn share_needed(&self, own: &Traits, prompt: usize) -> f64 {
        let founder = &self.founders[prompt];
        let sending = self.survey.first_sending(own.version);
        let first = self.survey.first_sending(founder.version);
        let goes_on = sending
            .previous
            .is_some_and(|it| self.prompt_of[it] == prompt);
        // Agents that hand a conversation to one another differ in their first titles.
        let opens_otherwise = match (own.titles.first(), founder.titles.first()) {
            (Some(a), Some(b)) => !founder.titles.contains(a) && !own.titles.contains(b),
            _ => false,
        };
        if sending.agent != first.agent && sending.agent == Agent::Subagent {
            // A subagent's prompt is its own, unless it is the main agent's but for a detail.
            return if self.is_layered(own.version) {
                f64::INFINITY
            } else {
                WITH_ANOTHER_AGENT_OR_TITLE
            };
        }
        if opens_otherwise || (sending.tools != first.tools && !goes_on) {
            WITH_ANOTHER_AGENT_OR_TITLE
        } else if goes_on && !own.titles.is_empty() && own.titles == founder.titles {
            0.0
        } else if goes_on {
            IN_ONE_CONVERSATION
        } else if own.titles.len() > 1 && own.titles == founder.titles {
            WITH_THE_SAME_TITLES
        } else {
            BY_DEFAULT
        }
    }

    /// Whether a version comes from a layered log, which says nothing of how much a layer differs.
    fn is_layered(&self, version: usize) -> bool {
        let lines = self.survey.lines_of(version);
        let is_labelled = |&line: &LineId| self.survey.line(line).label().is_some();
        lines.iter().all(is_labelled)
    }
}

/// The headings and tags that were sent about as often as any other title among `lines`, or the
/// names that a layered log gives.
fn template_titles(lines: &[LineId], survey: &Survey) -> Vec<u64> {
    let lines = lines.iter().map(|&line| survey.line(line));
    let labels = lines.clone().filter_map(|line| line.label());
    let labels = Vec::from_iter(labels.map(|label| xxh3_64(label.as_bytes())));
    if !labels.is_empty() {
        return labels;
    }
    let titles: Vec<&Line> = lines.filter(|line| line.may_open_section()).collect();
    let most = titles.iter().map(|line| line.turns).max().unwrap_or(0);
    let usual = titles.into_iter().filter(|line| 4 * line.turns >= most);
    usual.map(|line| line.shape).collect()
}

/// Makes one prompt of the texts that resemble nothing and that only one conversation sent, if there
/// are many with the same tools, or if one follows another in a conversation.
fn with_one_offs_pooled(mut prompt_of: Vec<usize>, survey: &Survey) -> Vec<usize> {
    let mut only_use = HashMap::default();
    let mut recurring = HashSet::default();
    for sending in &survey.sendings {
        let prompt = prompt_of[sending.version];
        let this_use = (sending.version, sending.thread);
        if *only_use.entry(prompt).or_insert(this_use) != this_use {
            recurring.insert(prompt);
        }
    }
    let is_one_off = |version: usize| !recurring.contains(&prompt_of[version]);
    let mut pools: HashMap<_, Vec<usize>> = HashMap::default();
    for version in (0..prompt_of.len()).filter(|&version| is_one_off(version)) {
        let sending = survey.first_sending(version);
        let pool = pools.entry((sending.tools, sending.agent));
        pool.or_default().push(version);
    }
    for pool in pools.into_values() {
        let is_many = pool.len() >= MANY_ONE_OFFS;
        for &version in &pool {
            let previous = survey.first_sending(version).previous;
            if is_many {
                prompt_of[version] = prompt_of[pool[0]];
            } else if let Some(previous) = previous.filter(|it| pool.contains(it)) {
                prompt_of[version] = prompt_of[previous];
            }
        }
    }
    prompt_of
}
