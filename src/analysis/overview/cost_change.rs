//! Why the bill of one period differs from that of the period before it.
//!
//! A bill is requests × (prompt size × input price × what caching makes of that + reply size ×
//! output price). Each factor gets its mean effect over every order in which the five could have
//! changed (its Shapley value), so that the effects add up to the difference.

use jiff::ToSpan;
use jiff::civil::Date;
use serde::Serialize;

use super::history::Days;
use crate::analysis::cost::Bill;
use crate::merge::Merge;
use crate::replay::Totals;
use crate::units::{Money, Tokens};

const USUAL_DAYS: i32 = 30;
const FACTORS: usize = 5;

#[derive(Debug, Serialize)]
pub struct CostChange {
    pub before: DateRange,
    pub after: DateRange,
    pub change_usd: Money,
    pub volume_usd: Money,
    pub prompt_size_usd: Money,
    pub reply_size_usd: Money,
    /// With the models' prices, which can change too.
    pub model_mix_usd: Money,
    /// With the price of writes, so a change of TTL shows here.
    pub hit_rate_usd: Money,
}

/// The requests of some days that have a bill and a price.
#[derive(Debug, Serialize)]
pub struct DateRange {
    pub dates: [Date; 2],
    pub totals: Totals,
    pub mean_prompt: Tokens,
    pub mean_reply: Tokens,
    /// The plain input price, weighted by prompt tokens.
    pub usd_per_million: Money,
    #[serde(skip)]
    plain_input: Money,
    #[serde(skip)]
    output: Money,
}

impl DateRange {
    fn of(days: &Days, dates @ [first, last]: [Date; 2]) -> Option<DateRange> {
        let mut bill = Bill::default();
        let mut plain_input = Money::ZERO;
        for (_, day) in days.days.range(first..=last) {
            bill.merge(day.priced);
            plain_input += day.plain_input;
        }
        let totals = bill.totals;
        let output = bill.spend.usd_by_kind.output;
        let each = 1.0 / totals.requests as f64;
        let prompt = totals.tokens.prompt();
        (plain_input > Money::ZERO).then(|| DateRange {
            dates,
            totals,
            mean_prompt: prompt.times(each),
            mean_reply: totals.tokens.output.times(each),
            usd_per_million: plain_input.times(1e6 / prompt.0 as f64),
            plain_input,
            output,
        })
    }

    /// For each factor, what it multiplies the cost of prompts by, and that of replies.
    fn factors(&self) -> [[f64; 2]; FACTORS] {
        let Totals {
            requests,
            tokens,
            usd,
            ..
        } = self.totals;
        let [requests, prompt, reply] =
            [requests as u64, tokens.prompt().0, tokens.output.0].map(|count| count as f64);
        [
            [requests, requests],
            [prompt / requests, 1.0],
            [1.0, reply / requests],
            [
                self.plain_input.usd() / prompt,
                self.output.usd() / reply.max(1.0),
            ],
            [(usd - self.output).usd() / self.plain_input.usd(), 1.0],
        ]
    }
}

/// The last 30 days against the 30 before them, or else the two halves of the logs.
pub(super) fn cost_change(billed: &Days, [first, last]: [Date; 2]) -> Option<CostChange> {
    let days = (last - first).get_days() + 1;
    let back = |days: i32| last.saturating_sub(days.days());
    let pair = |(earlier, later): (i32, i32)| {
        let before = DateRange::of(billed, [back(earlier + later - 1), back(later)])?;
        Some((before, DateRange::of(billed, [back(later - 1), last])?))
    };
    // Of an odd number of days the first is left out, unless its half has no other request.
    let lengths = [
        (USUAL_DAYS, USUAL_DAYS),
        (days / 2, days / 2),
        (days - days / 2, days / 2),
    ];
    let fits = |&(earlier, later): &(i32, i32)| later > 0 && earlier + later <= days;
    let (before, after) = lengths.into_iter().filter(fits).find_map(pair)?;
    let [
        volume_usd,
        prompt_size_usd,
        reply_size_usd,
        model_mix_usd,
        hit_rate_usd,
    ] = effects([before.factors(), after.factors()]);
    Some(CostChange {
        change_usd: after.totals.usd - before.totals.usd,
        before,
        after,
        volume_usd,
        prompt_size_usd,
        reply_size_usd,
        model_mix_usd,
        hit_rate_usd,
    })
}

fn effects(periods: [[[f64; 2]; FACTORS]; 2]) -> [Money; FACTORS] {
    // `changed` has a bit for each factor that takes its later value.
    let bill = |changed: usize| {
        let factors = (0..FACTORS).map(|factor| periods[changed >> factor & 1][factor]);
        factors
            .fold([1.0; 2], |[a, b], [c, d]| [a * c, b * d])
            .iter()
            .sum::<f64>()
    };
    let orders = |count: usize| (1..=count).product::<usize>() as f64;
    std::array::from_fn(|factor| {
        let others = (0..1usize << FACTORS).filter(|changed| changed >> factor & 1 == 0);
        let effects = others.map(|changed| {
            let ahead = changed.count_ones() as usize;
            let share = orders(ahead) * orders(FACTORS - 1 - ahead) / orders(FACTORS);
            share * (bill(changed | 1 << factor) - bill(changed))
        });
        // Rounding leaves dust where a factor has not changed.
        Money::from_usd((effects.sum::<f64>() * 1e9).round() / 1e9)
    })
}
