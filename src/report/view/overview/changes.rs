//! What to do: each change with its saving, its catch and its setting.

use super::{code, has_prices, with_share};
use crate::analysis::overview::{Change, Overview, Remedy};
use crate::report::view::context::thousands;
use crate::report::words::effect;
use crate::report::{Code, Item, Page, Step};
use crate::strategy::Effect;
use crate::text::plural;

pub fn changes(overview: &Overview, page: &mut Page) {
    if !has_prices(&overview.strategies.recorded) {
        return;
    }
    if overview.changes.is_empty() {
        return page.text("No setting or fix would save enough to be worth the change.");
    }
    let steps = overview.changes.iter().map(|change| step(change, overview));
    page.items.push(Item::Steps(steps.collect()));
    if overview.changes.len() > 1 {
        page.note("Each saving is for that change alone. Changes to the same requests overlap, so their savings do not add up.");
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
        Remedy::Compaction { title, over, catch, caveat, .. } => Step {
            title: format!("In {title}, compact conversations at {} tokens", thousands(*over)),
            why: "Past that size, older history is replaced by a summary, so later requests resend far less. The saving is an estimate.".to_owned(),
            catch: catch.clone(),
            code: step.code.clone().map(|code| Code {
                place: caveat.iter().fold(code.place, |place, caveat| format!("{caveat} {place}")),
                ..code
            }),
            ..step
        },
        Remedy::Strategy { is_winner, rearranges, steps } => Step {
            title: if *rearranges {
                "Give the prompt a new layout".to_owned()
            } else {
                "Cache other parts of the prompt".to_owned()
            },
            why: "A provider charges far less for the start of a prompt that it has just seen, up to the first difference, if a cache marker asks for that.".to_owned(),
            parts: steps.clone(),
            code: is_winner.then(|| Code {
                place: "To get this as a file, with the prompt before and after:".to_owned(),
                lines: vec!["cachereplay optimize YOUR_LOGS -o best.toml".to_owned()],
            }),
            ..step
        },
        Remedy::Ttl {
            title,
            about,
            sure,
            takes_code,
            ..
        } => Step {
            title: format!("In {title}, change how long prompts stay cached"),
            why: format!(
                "A provider charges far less for a prompt that it still holds, and more to hold it longer. For your pauses the cheapest is {about}."
            ),
            parts: Vec::from_iter(takes_code.then(|| format!("Set {}.", change.setting))),
            catch: if *sure {
                step.catch.clone()
            } else {
                "The saving rests on few sessions. The model sees the same prompt.".to_owned()
            },
            ..step
        },
        Remedy::Fix {
            cause,
            misses,
            layer,
        } => {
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
                "{} lost the discount on repeated text to {}{place}.",
                plural(*misses, "request"),
                cause.about()
            );
            Step { title, why, ..step }
        }
    }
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
