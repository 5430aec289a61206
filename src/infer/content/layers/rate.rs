//! Measuring how often a place in a prompt changes.

use foldhash::{HashMap, HashSet};

use super::survey::Sending;
use crate::trace::Changes;

/// How often the text in some place changes. `text_in` gives a hash of that text for each version
/// of the prompt, or `None` for a version that says nothing of it.
///
/// Text that changes within conversations does so by `request` or by `turn`. Other text gets the
/// widest group within which it is always the same: a release, a project, a user or a session.
pub(super) fn measure(
    sendings: &[Sending],
    is_clock: bool,
    text_in: impl Fn(usize) -> Option<u64>,
) -> Changes {
    if let Some(changes) = within_conversations(sendings, &text_in) {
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
    // How many groups there are, if each has only one text.
    let groups = |group: fn(&Sending) -> u32| {
        let mut text_of = HashMap::default();
        let mut all = sent.iter();
        let agrees = all.all(|&(it, text)| *text_of.entry(group(it)).or_insert(text) == text);
        agrees.then_some(text_of.len())
    };
    let users = groups(|sending| sending.user);
    // A group of one session shows nothing about the group.
    let is_wider = |groups: Option<usize>| groups.is_some_and(|groups| groups < sessions);
    if is_clock {
        Changes::Session
    } else if is_wider(groups(|sending| sending.release)) {
        Changes::Release
    } else if is_wider(groups(|sending| sending.project)) {
        Changes::Project
    } else if users.is_some_and(|users| 2 * texts > users) {
        Changes::User
    } else if 2 * texts <= sessions {
        Changes::Project
    } else {
        Changes::Session
    }
}

/// Text changes with each request if it does at half of all steps, and not only when a person writes.
fn within_conversations(
    sendings: &[Sending],
    text_in: impl Fn(usize) -> Option<u64>,
) -> Option<Changes> {
    // Both are counted apart for steps of a tool loop, and for turns.
    let mut steps = [0; 2];
    let mut changed = [0; 2];
    for sending in sendings {
        let before = sending.previous.and_then(&text_in);
        if let Some((before, now)) = before.zip(text_in(sending.version)) {
            steps[usize::from(sending.turn)] += 1;
            changed[usize::from(sending.turn)] += usize::from(before != now);
        }
    }
    let kind = usize::from(steps[0] == 0);
    match changed[0] + changed[1] {
        0 => None,
        2.. if 2 * changed[kind] >= steps[kind] => Some(Changes::Request),
        _ => Some(Changes::Turn),
    }
}
