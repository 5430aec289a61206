//! Why one period cost more or less than the one before it.

use super::{bar, without_dollars};
use crate::analysis::overview::{CostChange, Overview};
use crate::report::chart::{Bar, Bars, Chart, Color};
use crate::report::words::{days, percent, signed};
use crate::report::{Figure, Page, Table};
use crate::units::Money;

struct Factor {
    name: &'static str,
    /// Before and after.
    values: [String; 2],
    usd: Money,
}

fn factors(shift: &CostChange) -> [Factor; 5] {
    let periods = [&shift.before, &shift.after];
    let factor = |name, usd, values| Factor { name, values, usd };
    [
        factor(
            "number of requests",
            shift.volume_usd,
            periods.map(|it| it.totals.requests.to_string()),
        ),
        factor(
            "prompt size",
            shift.prompt_size_usd,
            periods.map(|it| it.mean_prompt.to_string()),
        ),
        factor(
            "reply size",
            shift.reply_size_usd,
            periods.map(|it| it.mean_reply.to_string()),
        ),
        factor(
            "models' price",
            shift.model_mix_usd,
            periods.map(|it| it.usd_per_million.to_string()),
        ),
        factor(
            "hit rate and TTL",
            shift.hit_rate_usd,
            periods.map(|it| percent(it.totals.hit_rate())),
        ),
    ]
}

pub fn shift(overview: &Overview, page: &mut Page) {
    let Some(shift) = &overview.shift else {
        let why = "This needs priced requests with a `timestamp` on two days or more.";
        return page.note(without_dollars(overview).unwrap_or(why));
    };
    let factors = factors(shift);
    let rose = shift.change_usd > Money::ZERO;
    let chief = match shift.change_usd {
        Money::ZERO => None,
        _ if rose => factors.iter().max_by_key(|factor| factor.usd),
        _ => factors.iter().min_by_key(|factor| factor.usd),
    };
    page.lead(format!(
        "Spend went from {} ({}) to {} ({}){}.",
        shift.before.totals.usd,
        days(shift.before.dates),
        shift.after.totals.usd,
        days(shift.after.dates),
        chief.map_or(String::new(), |it| format!(
            ", chiefly because of the {}",
            it.name
        )),
    ));

    let mut table = Table::new(&["factor", ">before", ">after", ">effect"]);
    let mut bars = Vec::new();
    for Factor {
        name,
        values: [old, new],
        usd,
    } in factors
    {
        table.row(&[&name, &old, &new, &signed(usd)]);
        let color = if usd > Money::ZERO {
            Color::Red
        } else {
            Color::Blue
        };
        bars.push(Bar {
            value: signed(usd),
            ..bar(format!("{name}: {old} → {new}"), usd, color)
        });
    }
    let legend = vec![(Color::Red, "raised it"), (Color::Blue, "lowered it")];
    page.figure(Figure {
        title: format!(
            "What made up the {} of {}",
            if rose { "rise" } else { "fall" },
            shift.change_usd.abs()
        ),
        chart: Chart::Bars(Bars { bars, legend }),
        table,
    });
    page.note("Sizes are mean tokens a request. The models' price is the mean list price of a million input tokens.");
}
