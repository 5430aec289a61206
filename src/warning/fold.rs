//! Folding the warnings of one kind into one note, for people to read.

use super::Warning;

/// How many of the names in which alike messages differ are listed.
const NAMES_SHOWN: usize = 6;

impl Warning {
    /// One warning for each code, in order of first appearance. Of messages that say the same about
    /// different models, providers or files, it keeps the first and names the rest.
    pub fn fold(warnings: &[Warning]) -> Vec<Warning> {
        let kinds = grouped(warnings.iter(), |a, b| a.kind == b.kind);
        let fold = |kind: Vec<&Warning>| {
            let messages = kind.iter().map(|warning| &*warning.message);
            let parts: Vec<String> = grouped(messages, are_alike)
                .into_iter()
                .map(joined)
                .collect();
            Warning {
                message: parts.join(". Also, "),
                ..*kind[0]
            }
        };
        kinds.into_iter().map(fold).collect()
    }
}

/// Puts each item in the first group whose first item it `fits`.
fn grouped<T: Copy>(items: impl Iterator<Item = T>, fits: impl Fn(T, T) -> bool) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|group| fits(group[0], item)) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

/// Whether two messages have most of their words in the same places. Lists are never alike, since
/// folding would hide the places that they name.
fn are_alike(a: &str, b: &str) -> bool {
    let pairs = a.split(' ').zip(b.split(' '));
    let same = pairs.clone().filter(|(a, b)| a == b).count();
    2 * same > pairs.count() && !b.contains('\n')
}

/// The first message, and the word that each other has at the first place where any differs.
fn joined(alike: Vec<&str>) -> String {
    let [first, others @ ..] = &alike[..] else {
        return String::new();
    };
    if others.is_empty() {
        return first.to_string();
    }
    let differs = |&(place, word): &(usize, &str)| {
        others
            .iter()
            .any(|other| other.split(' ').nth(place) != Some(word))
    };
    let mut names = Vec::new();
    if let Some((place, own)) = first.split(' ').enumerate().find(differs) {
        for word in others
            .iter()
            .filter_map(|other| other.split(' ').nth(place))
        {
            let name = word.trim_end_matches([':', ',', ';']);
            if word != own && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    if names.len() > NAMES_SHOWN {
        names.splice(NAMES_SHOWN.., ["..."]);
    }
    let about = if names.is_empty() {
        String::new()
    } else {
        format!(": {}", names.join(", "))
    };
    format!(
        "{first} (and {} more like it{about}; see --json)",
        others.len()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::warning::WarningKind::{Demo, UnknownModel};

    #[test]
    fn alike_messages_are_named_and_unlike_ones_are_kept_whole() {
        let warnings = [
            Warning::new(UnknownModel, "alpha has no price for its 2 requests"),
            Warning::new(Demo, "this is synthetic"),
            Warning::new(UnknownModel, "3 requests name no model"),
            Warning::new(UnknownModel, "beta has no price for its 1 request"),
            Warning::new(UnknownModel, "gamma has no price for its 9 requests"),
        ];
        let folded: Vec<String> = Warning::fold(&warnings)
            .into_iter()
            .map(|w| w.message)
            .collect();
        let unknown = "alpha has no price for its 2 requests (and 2 more like it: beta, gamma; \
                       see --json). Also, 3 requests name no model";
        assert_eq!(folded, [unknown, "this is synthetic"]);
    }
}
