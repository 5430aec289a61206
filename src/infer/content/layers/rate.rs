//! Measuring how often a place in a prompt changes.
//!
//! Text that changes within conversations does so by `request` or by `turn`. Other text gets the
//! widest group within which it is always the same: a release, a project, a user or a session.

use foldhash::{HashMap, HashSet};

use super::survey::Sending;
use crate::trace::Changes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Release,
    Project,
    User,
    Session,
}

impl Group {
    const ALL: [Group; 4] = [Group::Release, Group::Project, Group::User, Group::Session];

    fn of(self, sending: &Sending) -> u32 {
        match self {
            Group::Release => sending.release,
            Group::Project => sending.project,
            Group::User => sending.user,
            Group::Session => sending.session,
        }
    }
}

/// How often the text in some place changes. `text_in` gives a hash of that text for each version
/// of the prompt, or `None` for a version that says nothing of it.
pub(super) fn measure(
    sendings: &[Sending],
    is_clock: bool,
    text_in: impl Fn(usize) -> Option<u64>,
) -> Changes {
    let mut steps = [0; 2];
    let mut changed = [0; 2];
    for sending in sendings {
        let before = sending.previous.and_then(&text_in);
        if let Some((before, now)) = before.zip(text_in(sending.version)) {
            steps[usize::from(sending.turn)] += 1;
            changed[usize::from(sending.turn)] += usize::from(before != now);
        }
    }
    if let Some(changes) = within_conversations(steps, changed) {
        return changes;
    }
    let sent: Vec<(&Sending, u64)> = sendings
        .iter()
        .filter_map(|sending| Some((sending, text_in(sending.version)?)))
        .collect();
    let texts = HashSet::from_iter(sent.iter().map(|&(_, text)| text)).len();
    if texts <= 1 {
        return Changes::Never;
    }
    let sessions = HashSet::from_iter(sent.iter().map(|(sending, _)| sending.session)).len();
    across_conversations(texts, sessions, is_clock, |group| {
        Some(by_group(&sent, group)?.len())
    })
}

/// All the sendings of a prompt, arranged so that measuring a place that few versions have takes
/// little time. A layered log may give each of its documents a layer.
pub(super) struct Audience<'a> {
    sendings: &'a [Sending],
    /// By version, its sendings, and those that came after one of them.
    by_version: Vec<Vec<&'a Sending>>,
    by_previous: Vec<Vec<&'a Sending>>,
    steps: [usize; 2],
    /// For each kind of group, how many sendings each has.
    sizes: [HashMap<u32, usize>; 4],
}

impl<'a> Audience<'a> {
    pub fn new(sendings: &'a [Sending], versions: usize) -> Audience<'a> {
        let mut audience = Audience {
            sendings,
            by_version: vec![Vec::new(); versions],
            by_previous: vec![Vec::new(); versions],
            steps: [0; 2],
            sizes: Default::default(),
        };
        for sending in sendings {
            audience.by_version[sending.version].push(sending);
            if let Some(previous) = sending.previous {
                audience.by_previous[previous].push(sending);
                audience.steps[usize::from(sending.turn)] += 1;
            }
            for group in Group::ALL {
                let sizes = &mut audience.sizes[group as usize];
                *sizes.entry(group.of(sending)).or_default() += 1;
            }
        }
        audience
    }

    /// How often a place changes, given the hash of its text in each version that has any. That it
    /// is empty counts as one more text.
    pub fn measure(&self, is_clock: bool, texts: &HashMap<usize, u64>) -> Changes {
        let mut sent: Vec<(&Sending, u64)> = Vec::new();
        let mut changed = [0; 2];
        for (&version, &text) in texts {
            for &sending in &self.by_version[version] {
                sent.push((sending, text));
                let differs = |before| texts.get(&before) != Some(&text);
                changed[usize::from(sending.turn)] +=
                    usize::from(sending.previous.is_some_and(differs));
            }
            for later in &self.by_previous[version] {
                changed[usize::from(later.turn)] +=
                    usize::from(!texts.contains_key(&later.version));
            }
        }
        if let Some(changes) = within_conversations(self.steps, changed) {
            return changes;
        }
        let is_ever_empty = sent.len() < self.sendings.len();
        let texts =
            HashSet::from_iter(sent.iter().map(|it| it.1)).len() + usize::from(is_ever_empty);
        if texts <= 1 {
            return Changes::Never;
        }
        let sessions = self.sizes[Group::Session as usize].len();
        across_conversations(texts, sessions, is_clock, |group| {
            let sizes = &self.sizes[group as usize];
            let with_text: usize = by_group(&sent, group)?.keys().map(|it| sizes[it]).sum();
            (with_text == sent.len()).then_some(sizes.len())
        })
    }
}

/// The text of each group, if none has two.
fn by_group(sent: &[(&Sending, u64)], group: Group) -> Option<HashMap<u32, u64>> {
    let mut texts = HashMap::default();
    let mut all = sent.iter();
    let agrees = all.all(|&(it, text)| *texts.entry(group.of(it)).or_insert(text) == text);
    agrees.then_some(texts)
}

/// Text changes with each request if it does at half of all steps, and not only when a person writes.
/// Both counts are apart for steps of a tool loop, and for turns.
fn within_conversations(steps: [usize; 2], changed: [usize; 2]) -> Option<Changes> {
    let kind = usize::from(steps[0] == 0);
    match changed[0] + changed[1] {
        0 => None,
        2.. if 2 * changed[kind] >= steps[kind] => Some(Changes::Request),
        _ => Some(Changes::Turn),
    }
}

/// `groups` says how many of a kind there are, if each has only one of the `texts`.
fn across_conversations(
    texts: usize,
    sessions: usize,
    is_clock: bool,
    groups: impl Fn(Group) -> Option<usize>,
) -> Changes {
    // A group of one session shows nothing about the group.
    let is_wider = |group| groups(group).is_some_and(|groups| groups < sessions);
    if is_clock {
        Changes::Session
    } else if is_wider(Group::Release) {
        Changes::Release
    } else if is_wider(Group::Project) {
        Changes::Project
    } else if groups(Group::User).is_some_and(|users| 2 * texts > users) {
        Changes::User
    } else if 2 * texts <= sessions {
        Changes::Project
    } else {
        Changes::Session
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::trace::{Agent, ThreadId};

    proptest! {
        #[test]
        fn an_audience_measures_as_a_pass_over_all_sendings_does(
            texts in prop::collection::hash_map(0..4usize, 1..3u64, 0..4),
            sendings in prop::collection::vec(
                (0..4usize, prop::option::weighted(0.2, 0..4usize), any::<bool>(), [0..3u32, 0..2, 0..2, 0..2]),
                1..7,
            ),
        ) {
            let sendings = Vec::from_iter(sendings.into_iter().map(|(version, previous, turn, groups)| {
                let [session, user, project, release] = groups;
                Sending {
                    version, previous, turn, session, user, project, release,
                    size: Default::default(),
                    tools: Default::default(),
                    agent: Agent::Main,
                    thread: ThreadId(session),
                }
            }));
            let texts = HashMap::from_iter(texts);
            let or_empty = |version| Some(texts.get(&version).copied().unwrap_or(0));
            prop_assert_eq!(
                Audience::new(&sendings, 4).measure(false, &texts),
                measure(&sendings, false, or_empty)
            );
        }
    }
}
