//! The usual multiples of a model that has no price. They give shares of a bill, never dollars.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::{Model, Period, Prices, Rates, builtin};
use crate::model_name;
use crate::text::pattern;
use crate::trace::Name;
use crate::units::Rate;

impl Prices {
    /// Gives `model` a stand-in price, and says whose multiples that has.
    pub fn assume(&mut self, model: &str) -> Name {
        let stand_in = self.assumed(model);
        let source = Name::from(&*stand_in.source);
        self.added.insert(model.to_owned(), stand_in);
        source
    }

    /// A stand-in whose input costs $1 a million tokens. Its other rates are in the proportions of
    /// the newest model of the same family, or else of the same maker, which its `source` names.
    fn assumed(&self, model: &str) -> Model {
        let (source, period) = match closest_relative(&model_name::normalize(model)) {
            Some((name, period)) => (format!("the multiples of {name}"), per_dollar(period)),
            None => ("the most common multiples".to_owned(), most_common()),
        };
        let source = source.into();
        Model {
            periods: vec![period],
            window: None,
            tokenizer: None,
            source,
            checked: None,
        }
    }
}

/// Of the models with a cache that have the first word of `model` in their names, the one that
/// shares most words with it, and then the newest.
fn closest_relative(model: &str) -> Option<(&'static str, &'static Period)> {
    let wanted = words(model);
    let first = wanted.first()?;
    let mut relatives: Vec<_> = builtin::names()
        .filter(|name| words(name).contains(first))
        .collect();
    relatives.sort_by_cached_key(|name| {
        let own = words(name);
        let shared = wanted.iter().filter(|word| own.contains(word)).count();
        (Reverse(shared), Reverse(version(name)), own.len())
    });
    let mut prices = relatives
        .into_iter()
        .filter_map(|name| Some((name, builtin::get(name)?.period(None))));
    prices.find(|(_, period)| period.usd.read < period.usd.input)
}

/// The words of a name. A single letter, as in `k3` or `70b`, is part of a number.
fn words(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| word.len() > 1)
        .collect()
}

/// The major version and the digits after it, which sort as decimals do: Grok 4.7 follows 4.20.
fn version(name: &str) -> Option<(&str, &str)> {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[a-z]-?([0-9])(?:[.-]([0-9][0-9]?))?(?:-|$)"));
    let parts = VERSION.captures(name)?;
    Some((
        parts.get(1)?.as_str(),
        parts.get(2).map_or("", |minor| minor.as_str()),
    ))
}

/// Prompt sizes and hours with prices of their own are left out: they say little of another model.
fn per_dollar(period: &Period) -> Period {
    let scale = 1.0 / period.usd.input.usd_per_million();
    Period {
        from: None,
        usd: period.usd.times(scale, scale),
        long_context: Vec::new(),
        off_peak: None,
        note: None,
        ..period.clone()
    }
}

/// The multiples that Anthropic began with, and that several other makers have taken up.
fn most_common() -> Period {
    let [input, output, read, write_short, write_long] =
        [1.0, 5.0, 0.1, 1.25, 2.0].map(Rate::from_usd_per_million);
    Period {
        usd: Rates {
            input,
            output,
            read,
            write_short,
            write_long,
        },
        ..Period::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpriced_model_takes_the_multiples_of_its_closest_relative() {
        // Output, read, short write and long write, as the relative's list prices over its input.
        for (model, relative, multiples) in [
            (
                "us.anthropic.claude-opus-9",
                "claude-opus-5-6",
                [5.0, 0.05, 1.25, 2.0],
            ),
            (
                "claude-fable-6",
                "claude-fable-5-2",
                [5.0, 0.025, 1.25, 2.0],
            ),
            ("gpt-7-nebula", "gpt-6.3-astra", [5.0, 0.05, 1.25, 2.5]),
            ("gpt-5.3-codex-spark", "gpt-5.3-codex", [8.0, 0.1, 1.0, 1.0]),
            ("codex-auto-review", "gpt-5.3-codex", [8.0, 0.1, 1.0, 1.0]),
            (
                "house-model",
                "most common multiples",
                [5.0, 0.1, 1.25, 2.0],
            ),
            ("", "most common multiples", [5.0, 0.1, 1.25, 2.0]),
        ] {
            let assumed = Prices::builtin().assumed(model);
            assert!(
                assumed.source.ends_with(relative),
                "{model}: {}",
                assumed.source
            );
            let usd = assumed.period(None).usd;
            assert_eq!(usd.input.usd_per_million(), 1.0);
            let rates = [usd.output, usd.read, usd.write_short, usd.write_long];
            assert_eq!(rates.map(Rate::usd_per_million), multiples, "{model}");
        }
    }
}
