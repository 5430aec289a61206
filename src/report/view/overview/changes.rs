//! What to do: each change with its saving, its catch and its setting.

use super::{code, has_prices, with_share};
use crate::analysis::explain::Cause;
use crate::analysis::interval::Interval;
use crate::analysis::overview::{Change, Overview, Remedy};
use crate::report::view::context::limit_in_use;
use crate::report::words::effect;
use crate::report::{Code, Item, Page, Step};
use crate::strategy::Effect;
use crate::text::plural;

/// Which changes come with their reasons.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Explained {
    All,
    /// Those that the headline's saving takes, so that a terminal need not scroll far.
    Headline,
}

pub fn changes(overview: &Overview, explained: Explained, page: &mut Page) {
    if !has_prices(&overview.strategies.recorded) {
        return;
    }
    let mut steps: Vec<Step> = overview
        .changes
        .iter()
        .map(|it| step(it, overview))
        .collect();
    if let (Explained::Headline, Some(most)) = (explained, overview.savings.last()) {
        for (place, step) in steps.iter_mut().enumerate() {
            if !most.changes.contains(&place) {
                step.why.clear();
            }
        }
    }
    let mut notes = Vec::new();
    if steps.len() > 1 {
        notes.push(
            "Each saving is for that change alone: those on the same requests do not add up."
                .to_owned(),
        );
    }
    let clients = &overview.context.clients;
    let limited: Vec<String> = clients.iter().filter_map(limit_in_use).collect();
    if !steps.is_empty() {
        page.items.push(Item::Steps(steps));
    } else if limited.is_empty() && !clients.iter().any(|it| it.is_mostly_unpriced) {
        page.text("No setting or fix would save enough to be worth the change.");
    }
    if !limited.is_empty() {
        page.text_lines(limited);
    }
    notes.extend(ttl_to_keep(overview));
    if !notes.is_empty() {
        page.note(notes.join(" "));
    }
}

fn step(change: &Change, overview: &Overview) -> Step {
    let step = Step {
        worth: format!("saves {}", with_share(change.usd, overview)),
        catch: catch(change.effect),
        code: change.code.as_ref().map(code),
        ..Step::default()
    };
    match &change.remedy {
        Remedy::Compaction { title, over, idle, by_hand, interval, catch, caveat, .. } => Step {
            title: if *by_hand {
                format!("In {title}, {}", change.setting)
            } else {
                format!("Have {title} compact at {} tokens", over.in_thousands())
            },
            why: format!("{} {}", why_compact(idle.is_some()), spread(*interval)),
            catch: catch.clone(),
            code: step.code.clone().map(|code| Code { note: caveat.clone(), ..code }),
            ..step
        },
        Remedy::Strategy { is_winner, rearranges, steps } => Step {
            title: if *rearranges {
                "Give the prompt a new layout".to_owned()
            } else {
                "Cache other parts of the prompt".to_owned()
            },
            why: if *rearranges {
                "A provider charges far less for the start of a prompt that it has just seen, up to the first difference. So what never changes should come first."
            } else {
                "A marker in a request asks the provider to keep the prompt up to there. That costs extra, and pays only where the same text comes again."
            }.to_owned(),
            parts: steps.clone(),
            code: is_winner.then(|| Code {
                place: "To get this as a file, with the prompt before and after:".to_owned(),
                lines: vec!["cachereplay optimize YOUR_LOGS -o best.toml".to_owned()],
                note: None,
            }),
            ..step
        },
        Remedy::Ttl {
            title,
            about,
            sure,
            pings,
            plain_rival,
            ..
        } => Step {
            title: if *pings {
                format!("In {title}, keep prompts cached through pauses with pings")
            } else {
                format!("In {title}, change how long prompts stay cached")
            },
            why: format!(
                "A provider charges far less for a prompt that it still holds, and more to hold it longer. For your pauses the cheapest is {about}."
            ),
            parts: ttl_parts(change, plain_rival.as_deref()),
            catch: if *sure {
                step.catch.clone()
            } else {
                "The saving rests on a few of the sessions, so it may be luck. The model sees the same prompt.".to_owned()
            },
            ..step
        },
        Remedy::Fix {
            cause, misses, layer, sends_updates } => {
            // A fix stands first here, so it must say which value or layer it means.
            let mut title = change.setting.trim_end_matches('.').to_owned();
            let mut place = String::new();
            if let Some(name) = layer {
                for noun in ["value", "layer"] {
                    title = title.replace(&format!("the {noun} "), &format!("the {name} {noun} "));
                }
                if overview.layered {
                    place = format!(", chiefly in `{name}`");
                }
            }
            let why = format!(
                "{} paid in full for text that had been sent before. The cause was {}{place}.",
                plural(*misses, "request"),
                cause.about()
            );
            let catch = given_up(*cause, *sends_updates).map_or(step.catch.clone(), str::to_owned);
            Step { title, why, catch, ..step }
        }
    }
}

/// What to do for a TTL change that has no lines to copy, and the setting that would do about as well.
fn ttl_parts(change: &Change, plain_rival: Option<&str>) -> Vec<String> {
    let mut parts = Vec::new();
    if change.code.is_none() {
        parts.push(format!("Set {}.", change.setting));
    }
    parts.extend(plain_rival.map(|it| {
        format!("Or set {it}, which takes no timer and is too close to call against it.")
    }));
    parts
}

fn why_compact(after_pause: bool) -> &'static str {
    if after_pause {
        "After such a pause the whole conversation is paid for again. Replacing its older part by a summary then makes later requests resend far less."
    } else {
        "Once a conversation grows past that size, its older part is replaced by a summary, so later requests resend far less."
    }
}

/// How much an estimated saving depends on which sessions are in the logs.
fn spread(interval: Option<Interval>) -> String {
    match interval {
        Some(Interval { low, high, .. }) => format!(
            "The saving is an estimate: as many other sessions like these could give {low} to {high}."
        ),
        None => "The saving is an estimate, from one session.".to_owned(),
    }
}

/// What a user gives up with a fix, where that can be said better than by its effect.
fn given_up(cause: Cause, sends_updates: bool) -> Option<&'static str> {
    match cause {
        _ if sends_updates => Some("The model sees the outdated text as well as each update."),
        Cause::ToolsChanged => Some("The model gets no new tools in the middle of a session."),
        Cause::HistoryRewritten => {
            Some("Earlier messages can no longer be edited, dropped or taken back.")
        }
        Cause::ModelChanged => Some("A conversation stays with its first model."),
        Cause::SettingsChanged => Some("A conversation stays with its first settings."),
        _ => None,
    }
}

/// Says so where a client's TTL needs no change, since a reader may have come to ask just that.
fn ttl_to_keep(overview: &Overview) -> Option<String> {
    // A whole strategy names its TTLs itself.
    let is_strategy = |change: &Change| matches!(change.remedy, Remedy::Strategy { .. });
    if overview.changes.iter().any(is_strategy) {
        return None;
    }
    let mut clients = overview.ttl.clients.iter();
    let client = clients.find(|it| it.is_set && it.advice.setting.is_some())?;
    Some(format!(
        "Leave the cache's lifetime (TTL) in {} as it is: {}.",
        client.title,
        client.advice.best()?.about
    ))
}

fn catch(seen: Effect) -> String {
    match seen {
        Effect::None => format!("None. {}", effect(seen)),
        Effect::Moves => format!("{} Check that its answers hold.", effect(seen)),
        Effect::Freezes => {
            "What changes during a session reaches the model later, or not at all.".to_owned()
        }
        Effect::Removes => format!(
            "{} What that does to its work is not measured.",
            effect(seen)
        ),
    }
}
