//! Whether a table's input count includes its cached tokens. Providers differ, and taking one habit
//! for the other can multiply a bill, so the answer is proved, stated or asked for.

use super::tally::Tally;
use crate::read::table::columns::{CACHED, Field, Header, plain};

pub(super) struct Meaning {
    pub includes_cached: bool,
    /// What to tell the user, where the header does not say it outright.
    pub note: Option<String>,
}

pub(super) fn meaning(header: &Header, field: Field, tally: &Tally) -> Result<Meaning, String> {
    if field != Field::Input || tally.cached == 0 {
        return Ok(Meaning {
            includes_cached: field == Field::Prompt,
            note: None,
        });
    }
    let over = tally.cached_over_input;
    let name = header.name(field);
    let by_total = if tally.total_includes == tally.cached {
        // A total may be of input and output alone, so it proves nothing where a row speaks against it.
        (over.count == 0).then_some(true)
    } else {
        (tally.total_excludes == tally.cached).then_some(false)
    };
    let evidence = by_total
        .map(|includes| (includes, "the totals add up that way"))
        .or(habit(header));
    let (includes_cached, reason) = match (evidence, over.first_line) {
        // A few rows that contradict the names are faults of their own.
        (Some((true, reason)), _) if over.count * 2 <= tally.cached => (true, reason.to_owned()),
        (_, Some(line)) => (
            false,
            format!("line {line} has more cached tokens than that"),
        ),
        (Some((includes, reason)), None) => (includes, reason.to_owned()),
        (None, None) => {
            return Err(format!(
                "nothing shows whether `{name}` includes the cached tokens. \
                 Give --columns 'prompt={name}' if it does, or --columns 'uncached={name}' if it does not"
            ));
        }
    };
    let (verb, other) = if includes_cached {
        ("include", "uncached")
    } else {
        ("exclude", "prompt")
    };
    let note = format!(
        "`{name}` is taken to {verb} the cached tokens, since {reason}. If that is wrong, give --columns '{other}={name}'"
    );
    Ok(Meaning {
        includes_cached,
        note: Some(note),
    })
}

/// Whether the vendor whose names the header uses counts cached tokens as input.
fn habit(header: &Header) -> Option<(bool, &'static str)> {
    let uses = |names: &[&str]| {
        let mut headers = CACHED.iter().map(|&field| plain(header.name(field)));
        headers.any(|header| names.iter().any(|name| header.ends_with(&plain(name))))
    };
    if plain(header.name(Field::Input)).contains("prompt")
        || uses(&["cached_tokens", "cached_input_tokens"])
    {
        return Some((true, "the columns are named as at OpenAI"));
    }
    uses(&["cache_read_input_tokens", "cache_creation_input_tokens"])
        .then_some((false, "the columns are named as at Anthropic"))
}
