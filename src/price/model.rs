//! One model's prices, by date, hour, prompt size and tariff.

use serde::Serialize;

use super::off_peak::OffPeak;
use crate::trace::{Name, Tariff};
use crate::units::{Money, Rate, Time, Tokens, Usage};

/// The price of a token of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Rates {
    pub input: Rate,
    pub output: Rate,
    pub read: Rate,
    pub write_short: Rate,
    pub write_long: Rate,
}

impl Rates {
    pub fn cost(&self, usage: &Usage) -> Money {
        self.input * usage.uncached
            + self.read * usage.read
            + self.write_short * usage.write_short
            + self.write_long * usage.write_long
            + self.output * usage.output
    }

    pub fn times(self, prompt: f64, output: f64) -> Rates {
        Rates {
            input: self.input.times(prompt),
            output: self.output.times(output),
            read: self.read.times(prompt),
            write_short: self.write_short.times(prompt),
            write_long: self.write_long.times(prompt),
        }
    }

    /// The rates of a tier whose cache prices keep their proportion to its input price.
    pub(super) fn tier(self, input: Rate, output: Rate) -> Rates {
        if self.input == Rate::ZERO {
            return Rates {
                input,
                output,
                read: input,
                write_short: input,
                write_long: input,
            };
        }
        let factor = input.usd_per_million() / self.input.usd_per_million();
        Rates {
            input,
            output,
            ..self.times(factor, 1.0)
        }
    }
}

/// The rates for the whole of a request whose prompt is `over` a size.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Tier {
    pub over: Tokens,
    pub usd: Rates,
}

/// A model's price from some date on.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Period {
    pub from: Option<Time>,
    pub usd: Rates,
    /// Smallest size first.
    pub long_context: Vec<Tier>,
    pub off_peak: Option<OffPeak>,
    /// What multiplies the price of a read where markers make it cheaper.
    pub marked_read: Option<f64>,
    pub batch: Option<f64>,
    /// What stands in for `batch` on reads, where a batch discounts them less.
    pub batch_read: Option<f64>,
    pub fast: Option<f64>,
    pub ultrafast: Option<f64>,
    pub regional: Option<f64>,
    /// Why the price may not be what was paid.
    pub note: Option<Name>,
}

impl Period {
    /// The tier of a tariff that has no price here, and so is priced as standard.
    pub(super) fn unpriced_tier(&self, tariff: Tariff) -> Option<&'static str> {
        if tariff.fast && self.speed_factor(tariff).is_none() {
            return Some(if tariff.ultrafast {
                "ultrafast"
            } else {
                "fast"
            });
        }
        (tariff.batch && self.batch.is_none()).then_some("batch")
    }

    fn speed_factor(&self, tariff: Tariff) -> Option<f64> {
        if tariff.ultrafast {
            self.ultrafast
        } else {
            self.fast
        }
    }

    fn under(&self, tariff: Tariff, rates: Rates) -> Rates {
        let factor = self.factor(tariff, self.batch);
        let read = self.factor(tariff, self.batch_read.or(self.batch));
        Rates {
            read: rates.read.times(read),
            ..rates.times(factor, factor)
        }
    }

    /// What multiplies a rate under a tariff, where a batch multiplies that rate by `batch`.
    fn factor(&self, tariff: Tariff, batch: Option<f64>) -> f64 {
        let factors = [
            (tariff.batch, batch),
            (tariff.fast, self.speed_factor(tariff)),
            (tariff.regional, self.regional),
        ];
        factors
            .into_iter()
            .filter(|&(applies, _)| applies)
            .filter_map(|(_, factor)| factor)
            .product()
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Model {
    /// Earliest first, and never empty.
    pub periods: Vec<Period>,
    pub window: Option<Tokens>,
    /// Tokens for a given text, relative to other models.
    pub tokenizer: Option<f64>,
    pub source: Name,
    /// When the prices were looked up. It also dates requests that have no date.
    pub checked: Option<Time>,
}

impl Model {
    pub fn period(&self, at: Option<Time>) -> &Period {
        let at = at.or(self.checked);
        let begun = self
            .periods
            .iter()
            .rfind(|period| at.is_none() || period.from <= at);
        begun.unwrap_or(&self.periods[0])
    }

    #[inline]
    pub fn rates(&self, at: Option<Time>, prompt: Tokens, tariff: Tariff) -> Rates {
        let period = self.period(at);
        let mut tiers = period.long_context.iter();
        let tier = tiers.rfind(|tier| tariff.long_context || prompt > tier.over);
        let rates = tier.map_or(period.usd, |tier| tier.usd);
        let off_peak = period
            .off_peak
            .as_ref()
            .filter(|hours| at.is_some_and(|at| hours.covers(at)));
        let rates = off_peak.map_or(rates, |factor| rates.times(factor.prompt, factor.output));
        if tariff == Tariff::default() {
            return rates;
        }
        period.under(tariff, rates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::price::Prices;

    fn usd(model: &str, date: &str, usage: Usage, tariff: Tariff) -> f64 {
        let prices = Prices::builtin();
        let rates = prices
            .get(model)
            .unwrap()
            .rates(date.parse().ok(), usage.prompt(), tariff);
        rates.cost(&usage).usd()
    }

    fn input(tokens: u64) -> Usage {
        Usage {
            uncached: Tokens(tokens),
            ..Usage::default()
        }
    }

    #[test]
    fn anthropics_worked_example_for_opus_5() {
        // $0.05 of input, $0.02 of reads and $0.375 of output.
        let usage = Usage {
            read: Tokens(40_000),
            output: Tokens(15_000),
            ..input(10_000)
        };
        assert_eq!(
            usd("claude-opus-5", "2026-12-01", usage, Tariff::default()),
            0.445
        );
    }

    #[test]
    fn a_long_context_rate_covers_the_whole_request_until_it_ends() {
        let sonnet =
            |date, tokens| usd("claude-sonnet-4-5", date, input(tokens), Tariff::default());
        assert_eq!(sonnet("2026-04-30", 200_000), 0.6); // at $3
        assert_eq!(sonnet("2026-04-30", 250_000), 1.5); // at $6
        assert_eq!(sonnet("2026-05-01", 250_000), 0.75); // at $3 again
    }

    #[test]
    fn deepseek_costs_half_outside_its_weekday_peaks() {
        let pro = |time| usd("deepseek-v4-pro", time, input(1_000_000), Tariff::default());
        // 2026-12-25 is a Friday. The peaks are 01:00 to 04:00 and 06:00 to 10:00, at $1.32.
        assert_eq!(pro("2026-12-25T00:59:59Z"), 0.66);
        assert_eq!(pro("2026-12-25T01:00:00Z"), 1.32);
        assert_eq!(pro("2026-12-25T04:00:00Z"), 0.66);
        assert_eq!(pro("2026-12-25T09:59:59Z"), 1.32);
        assert_eq!(pro("2026-12-25T23:00:00Z"), 0.66);
        assert_eq!(pro("2026-12-26T02:00:00Z"), 0.66);
        assert_eq!(pro("2026-08-14T02:00:00Z"), 0.435); // flat before 2026-08-17
        assert_eq!(pro("no date"), 1.32); // the dearer reading
    }

    #[test]
    fn an_announced_price_waits_for_its_date() {
        let flash = |date| {
            usd(
                "gemini-3.8-flash",
                date,
                input(1_000_000),
                Tariff::default(),
            )
        };
        assert_eq!(
            [flash("2026-12-31"), flash("2027-01-01"), flash("no date")],
            [0.75, 1.5, 0.75]
        );
    }

    #[test]
    fn multipliers_multiply() {
        let tariff = Tariff {
            fast: true,
            regional: true,
            ..Tariff::default()
        };
        assert_eq!(
            usd("claude-opus-5", "2026-12-01", input(100_000), tariff),
            1.1
        ); // $0.50 x 2 x 1.1
        let batch = Tariff {
            batch: true,
            ..Tariff::default()
        };
        assert_eq!(
            usd("claude-opus-5", "2026-12-01", input(100_000), batch),
            0.25
        );
    }
}
