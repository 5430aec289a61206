use crate::analysis::optimize::{Optimum, Part, Planning, PromptOutline, UsualCompactions};
use crate::report::words::{LIST_PRICES, agreement, caution, dollars, effect, estimate, percent};
use crate::report::{Page, Table};
use crate::strategy::Effect;
use crate::units::Money;

pub fn optimize(optimum: &Optimum) -> Page {
    let mut page = Page::default();
    // The section on shares gives the steps and the saving where no model has a price.
    if optimum.recorded.usd == Money::ZERO {
        show_outlines(&optimum.outlines, &mut page);
        show_conditions(optimum, &mut page);
        return page;
    }
    caution(optimum.agreement, &mut page);
    show_winner(optimum, &mut page);
    show_outlines(&optimum.outlines, &mut page);
    show_frontier(optimum, &mut page);
    if !optimum.changes.is_empty() || !optimum.rejected.is_empty() {
        show_check(optimum, &mut page);
    }
    show_conditions(optimum, &mut page);
    if let Some(checked) = optimum.agreement.filter(|it| !it.is_far()) {
        page.note(agreement(checked));
    }
    let floor = optimum.hindsight_usd.map_or(String::new(), |floor| {
        format!("No markers, TTLs or pings could bring the recorded prompts under {floor}. ")
    });
    page.note(format!("{floor}Costs are simulated. {LIST_PRICES}"));
    page
}

fn show_conditions(optimum: &Optimum, page: &mut Page) {
    let Some(conditions) = optimum.conditions() else {
        return;
    };
    if let Some(destination) = &optimum.destination {
        page.text(format!(
            "These figures need the application itself to call {destination}. A strategy file, and \
             `record` with it, changes neither the model nor the provider."
        ));
    }
    if conditions.needs_session {
        page.text(
            "To apply this, each call must name its session: in the header `x-cachereplay-session` for \
             `record`, or as an argument in the library. Other calls go without the strategy.",
        );
    }
    for layer in conditions.untitled {
        page.text(format!(
            "Give {layer} a heading or a tag, and optimize again. It is found only as the text between \
             its neighbours, so a rule that you add there later would be moved or frozen with it."
        ));
    }
}

/// How to try the winner on live calls, and what of it would then be missing.
pub fn planning(
    Planning {
        left_out,
        tried,
        found,
    }: &Planning,
) -> String {
    let mut text = String::from(if *found == 0 && *tried > 0 {
        "These logs do not show how to find its layers in a request. To apply it with `cachereplay record --strategy`, \
         optimize a log with text, or give --layers a file with each layer's `heading` or `pattern` and its `changes`."
    } else {
        "With that file, `cachereplay record --strategy` applies it to live calls, and `cachereplay check --strategy` \
         tells whether a new log follows it."
    });
    if let Some(parts) = left_out {
        text += &format!(
            " But it {parts}, which `record` cannot do. --plannable searches only what it can."
        );
    }
    if (1..*tried).contains(found) {
        text += &format!(
            " In one request alone, its layers are found rightly in only {found} of the {tried} that were tried, so the \
             bill may miss this figure. A title above each layer would help."
        );
    }
    text
}

fn numbered(steps: &[String]) -> impl Iterator<Item = String> {
    let steps = steps.iter().zip(1..);
    steps.map(|(step, number)| format!("{number}. {step}"))
}

fn show_winner(optimum: &Optimum, page: &mut Page) {
    let recorded = dollars(&optimum.recorded);
    let on = optimum.destination.as_ref();
    let on = on.map_or(String::new(), |it| format!(" on {it}"));
    if !optimum.rejected.is_empty() {
        page.lead(format!(
            "Nothing that was tried is sure to beat the recorded strategy, at {recorded}{on}"
        ));
        let opening = "This came closest, but its saving may be luck:".to_owned();
        return page.text_lines([opening].into_iter().chain(numbered(&optimum.rejected)));
    }
    if optimum.changes.is_empty() {
        return page.lead(format!(
            "Nothing that was tried beats the recorded strategy, at {recorded}{on}"
        ));
    }
    let best = dollars(&optimum.best);
    let outcome = match optimum.destination {
        Some(_) => format!("{best}{on} with these changes, against {recorded} there without them"),
        None => format!("{best} with these changes, against {recorded} as recorded"),
    };
    match &optimum.with_usual_compactions {
        Some(usual) => {
            page.lead(format!(
                "{outcome}, but only if a compaction leaves next to nothing"
            ));
            page.text(doubt(usual, optimum.recorded.usd));
        }
        None => page.lead(outcome),
    }
    page.text_lines(numbered(&optimum.changes));
    page.text(format!(
        "The saving is {}. {}",
        estimate(&optimum.saving),
        effect(optimum.effect)
    ));
    if optimum.effect == Effect::Removes {
        page.text(format!(
            "It removes {} tokens of context in all, so its cost is only an estimate, and what \
             that does to the agent's work is not measured.",
            optimum.removed_tokens
        ));
    }
    for file in &optimum.needs {
        page.text(format!(
            "The strategy needs the layers of {file}: give that file again to replay it."
        ));
    }
}

fn doubt(usual: &UsualCompactions, recorded: Money) -> String {
    let source = match usual.own_compactions {
        0 => "A real compaction would leave",
        _ => "The compactions in these logs left",
    };
    let verdict = if usual.usd >= recorded {
        ", and save nothing"
    } else {
        ""
    };
    format!(
        "That figure takes summaries of 2,000 tokens, and no re-reading. {source} about {} \
         tokens, and then the same changes would cost {}{verdict}. `cachereplay context` \
         recommends a limit on that basis.",
        usual.after, usual.usd
    )
}

pub fn show_outlines(outlines: &[PromptOutline], page: &mut Page) {
    let cells = |part: Option<&Part>| {
        part.map_or(Default::default(), |part| {
            let marker = part.marker.map(|ttl| format!("◂ {ttl}"));
            [
                part.name.clone(),
                part.tokens.to_string(),
                marker.unwrap_or_default(),
            ]
        })
    };
    for outline in outlines {
        page.heading(format!("A typical request ({})", outline.prompt));
        let mut table = Table::new(&["before", ">tokens", "marker", "after", ">tokens", "marker"]);
        for row in 0..outline.before.len().max(outline.after.len()) {
            let sides = [&outline.before, &outline.after].map(|parts| cells(parts.get(row)));
            table.rows.push(sides.concat());
        }
        page.table(table);
    }
}

fn show_frontier(optimum: &Optimum, page: &mut Page) {
    let mut steps: Vec<_> = optimum.frontier.iter().collect();
    steps.dedup_by_key(|best| best.usd);
    if steps.len() > 1 || !optimum.rejected.is_empty() {
        page.heading("The best at each effect");
        let mut table = Table::new(&["effect", "", ">cost", ">saves", ">tokens removed"]);
        for best in steps {
            table.row(&[
                &best.effect,
                &effect(best.effect),
                &best.usd,
                &best.saving.usd,
                &best.removed_tokens,
            ]);
        }
        page.table(table);
    }
    if !optimum.freezing.is_empty() {
        let mut lines = Vec::from_iter(optimum.freezing.iter().map(|freeze| {
            format!(
                "Freezing {} for the length of a session would save {} more.",
                freeze.layer, freeze.saving_usd
            )
        }));
        lines.push("The model would then miss later changes. --allow-freeze searches that.".into());
        page.text_lines(lines);
    }
}

fn show_check(optimum: &Optimum, page: &mut Page) {
    let Some(held_out) = &optimum.held_out else {
        return page
            .text("There are too few sessions to hold any out, so this may be a lucky fit.");
    };
    page.heading("The check: the same search, with a third of the sessions held out");
    let mut table = Table::new(&["", ">sessions", ">recorded", ">changed", ">saving"]);
    for (name, fit) in [("chosen on", &optimum.chosen_on), ("held out", held_out)] {
        let share = percent((fit.recorded_usd - fit.found_usd).share_of(fit.recorded_usd));
        table.row(&[
            &name,
            &fit.sessions,
            &fit.recorded_usd,
            &fit.found_usd,
            &share,
        ]);
    }
    page.table(table);
    if held_out.found_usd >= held_out.recorded_usd && optimum.rejected.is_empty() {
        page.text("It saves nothing on the held-out sessions, so it may be a lucky fit.");
    }
}
