use super::ceiling::show_ceilings;
use crate::analysis::gaps::{Gaps, Quantiles};
use crate::analysis::ttl::{Advice, ClientAdvice, HIDDEN_TTL, TtlOption, TtlReport};
use crate::report::words::{
    LIST_PRICES, agreement, capitalized, caution, estimate, percent, signed,
};
use crate::report::{Page, Table};
use crate::text::plural;
use crate::units::{Duration, Money, Tokens};

const BAR: f64 = 12.0;

pub fn ttl(report: &TtlReport) -> Page {
    let mut page = Page::default();
    if !report.timed {
        page.lead("No TTL can be recommended without times");
        page.text("Log each request's `timestamp`, so that the gaps between them are known.");
        return page;
    }
    let hidden = || report.clients.iter().filter(|client| client.hides_ttl);
    if report.weighed().chain(hidden()).next().is_none() {
        page.lead("No TTL to choose");
        let is_billed = report
            .gaps
            .buckets
            .iter()
            .any(|bucket| bucket.hit_rate.is_some());
        let lasted = if is_billed {
            " The gaps below show how long the cache really lasted."
        } else {
            ""
        };
        page.text(format!(
            "These models' providers offer one lifetime.{lasted}"
        ));
    }
    // The section on shares advises the clients whose models have no price.
    for client in report.clients.iter().filter(|client| client.has_verdict()) {
        if report.clients.len() > 1 {
            page.heading(client_heading(client));
        }
        show_verdict(client, &mut page);
    }
    for client in hidden() {
        if report.clients.len() > 1 {
            page.heading(client_heading(client));
        }
        page.lead("No TTL can be recommended from these logs");
        page.text(HIDDEN_TTL);
    }
    let fixed = report
        .clients
        .iter()
        .filter(|client| client.advice.recommended.is_none() && !client.hides_ttl);
    if let count @ 1.. = fixed.map(|client| client.requests).sum()
        && report.weighed().chain(hidden()).next().is_some()
    {
        let requests = plural(count, "other request");
        page.text(format!(
            "For {requests}, the provider offers one lifetime, so there is nothing to set."
        ));
    }
    show_gaps(&report.gaps, report.main.ttls, &mut page);
    show_ceilings(&report.best_effort, &mut page);
    page.note(format!("Costs are simulated. {LIST_PRICES}"));
    page
}

/// `Claude Code: 120 requests, under 5m or 1h`.
pub fn client_heading(client: &ClientAdvice) -> String {
    let name = client.client.as_deref().unwrap_or_default();
    let title = match client.title.strip_prefix("the ") {
        Some(_) => format!("{} ({name})", capitalized(client.title)),
        None => client.title.to_owned(),
    };
    let ttls = client.ttls.map(|[short, long]| {
        if client.takes_long {
            format!(", under {short} or {long}")
        } else {
            format!(" to Chat Completions, under {short}")
        }
    });
    format!(
        "{title}: {}{}",
        plural(client.requests, "request"),
        ttls.unwrap_or_default()
    )
}

fn show_verdict(verdict: &ClientAdvice, page: &mut Page) {
    let advice = &verdict.advice;
    let Some(best) = advice.best() else { return };
    caution(verdict.agreement, page);
    recommend(verdict, best, page);
    page.table(options(advice));

    if verdict.groups.len() > 1 && advice.setting.is_some() {
        let names = [0, 1].map(|option| format!(">{}", advice.options[option].name));
        let mut groups = Table::new(&[
            "group",
            &names[0],
            &names[1],
            "use",
            ">lead",
            ">95% interval",
        ]);
        for group in &verdict.groups {
            let Advice {
                recommended,
                too_close,
                lead,
                options,
                ..
            } = &group.advice;
            let choice = format!(
                "{}{}",
                recommended.as_deref().unwrap_or_default(),
                if *too_close { " (too close)" } else { "" }
            );
            let interval = lead.interval.map_or("-".to_owned(), |range| {
                format!("{} to {}", range.low, range.high)
            });
            groups.row(&[
                &group.key,
                &options[0].usd,
                &options[1].usd,
                &choice,
                &lead.usd,
                &interval,
            ]);
        }
        page.table(groups);
    }
    let mut notes = Vec::new();
    if advice.options.iter().any(|option| !option.settable) {
        notes.push(format!("* Not a setting of {} here.", verdict.title));
    }
    if let Some([_, long]) = verdict.ttls
        && !verdict.takes_long
    {
        notes.push(format!(
            "Chat Completions cannot ask for {long}; that takes the Responses API."
        ));
    }
    notes.extend(verdict.own_keep_alive.map(|setting| {
        format!("Its own keep-alive, `{setting}`, is timed otherwise, and is not priced here.")
    }));
    notes.extend(verdict.agreement.filter(|it| !it.is_far()).map(agreement));
    if advice.adds_markers {
        notes.push("These requests have no marker. Each option adds one on the system prompt and one on the last message.".to_owned());
    }
    if best.usd_with_breaks > best.usd {
        let rate = percent(verdict.break_rate);
        notes.push(format!(
            "An expiry can hide a break: at the {rate} seen over live pauses, {} would cost {}.",
            best.name, best.usd_with_breaks
        ));
    }
    page.note_lines(notes);
}

fn recommend(client: &ClientAdvice, best: &TtlOption, page: &mut Page) {
    let advice = &client.advice;
    let Some((runner_up, setting)) = advice.runner_up.as_ref().zip(advice.setting.as_ref()) else {
        page.lead(format!(
            "There is no TTL setting for {} here: it asks for {}",
            client.title, best.name
        ));
        return page.text("The table shows what the provider's other options would cost.");
    };
    if advice.adds_markers && advice.saving.usd <= Money::ZERO {
        page.lead("No TTL would make caching pay for these prompts as they are");
        return page.text("`cachereplay optimize` looks for a layout that would.");
    }
    let is_loss = advice.saving.usd < Money::ZERO;
    page.lead(if client.is_set && advice.saving.usd != Money::ZERO {
        format!(
            "Keep {}, which the latest requests ask for already",
            best.about
        )
    } else if is_loss {
        "No setting would have cost less than the TTLs that were recorded".to_owned()
    } else if advice.too_close {
        format!("Too close to call between {} and {runner_up}", best.name)
    } else {
        format!("Use {}", best.about)
    });
    let against_recorded = match advice.saving.usd {
        Money::ZERO => "costs the same as the recorded settings".to_owned(),
        loss if loss < Money::ZERO => {
            format!("costs {} more than the recorded mix of TTLs", loss.abs())
        }
        _ => format!(
            "saves {} on the recorded settings",
            estimate(&advice.saving)
        ),
    };
    let lead = match advice.lead.usd {
        Money::ZERO => format!("It ties with {runner_up}"),
        _ => format!("It beats {runner_up} by {}", estimate(&advice.lead)),
    };
    if client.is_set || is_loss {
        return page.text(format!(
            "Over all of these logs, {} {against_recorded}. {lead}. To hold the client to it, set {setting}.",
            best.name
        ));
    }
    page.text(format!("{} {against_recorded}. {lead}.", best.name));
    page.text(format!("Set {setting}."));
}

fn options(advice: &Advice) -> Table {
    let mut table = Table::new(&["option", "", ">cost", ">vs recorded"]);
    for option in &advice.options {
        let name = format!("{}{}", option.name, if option.settable { "" } else { "*" });
        table.row(&[
            &name,
            &option.about,
            &option.usd,
            &signed(Money::ZERO - option.saving_usd),
        ]);
    }
    table
}

fn show_gaps(gaps: &Gaps, ttls: Option<[Duration; 2]>, page: &mut Page) {
    page.heading(format!(
        "Gaps between requests: {}, of which {} over 5m and {} over 1h",
        gaps.count, gaps.over_5m, gaps.over_1h
    ));
    if gaps.count == 0 {
        return;
    }
    let most = gaps
        .buckets
        .iter()
        .map(|bucket| bucket.tokens())
        .max()
        .unwrap_or_default();
    let bar = |tokens: Tokens, mark: &str| {
        mark.repeat((tokens.share_of(most).unwrap_or(0.0) * BAR).ceil() as usize)
    };
    let mut table = Table::new(&[
        ">up to",
        "",
        ">pauses",
        ">tool loops",
        ">hit rate",
        ">at stake",
        "█ pauses ░ tool loops",
    ]);
    for bucket in &gaps.buckets {
        let end = bucket
            .up_to
            .map_or("longer".to_owned(), |end| end.to_string());
        let is_ttl = ttls
            .into_iter()
            .flatten()
            .any(|ttl| Some(ttl) == bucket.up_to);
        let bars = bar(bucket.human.tokens, "█") + &bar(bucket.tool.tokens, "░");
        let mark = if is_ttl { "◂ TTL" } else { "" };
        table.row(&[
            &end,
            &mark,
            &bucket.human.count,
            &bucket.tool.count,
            &percent(bucket.hit_rate),
            &bucket.tokens(),
            &bars,
        ]);
    }
    page.table(table);
    let spread = |name, quantiles: Option<Quantiles>| {
        quantiles.map(|Quantiles { median, p90, p99 }| {
            format!("{name}: median {median}, 90% within {p90}, 99% within {p99}.")
        })
    };
    let lines: Vec<String> = spread("Pauses", gaps.human)
        .into_iter()
        .chain(spread("Tool loops", gaps.tool))
        .collect();
    page.text_lines(lines);
}
