//! The built-in providers, held against their documentation and against naive models.

mod anthropic;
mod naive;
mod openai;
mod others;

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Call, Readable, Rules};
use crate::catalog::Catalog;
use crate::trace::{Block, BlockId, Chains, Kind, Marker, Node, Prefix};
use crate::units::{Duration, Money, Time, Tokens, Ttl, Usage};

const MINUTE: u64 = 60;
static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

/// A block: its kind, a number that stands for its text, and its tokens.
type Part = (Kind, u64, u64);

/// A request, built up by its methods. Places in it count blocks from 1, and times are in seconds.
#[derive(Clone, Debug)]
struct Ask {
    parts: Vec<Part>,
    markers: Vec<(usize, Ttl)>,
    implicit: Option<Ttl>,
    start: u64,
    first_token: u64,
    end: u64,
}

fn ask(start: u64, parts: impl IntoIterator<Item = Part>) -> Ask {
    let parts = parts.into_iter().collect();
    Ask {
        parts,
        markers: Vec::new(),
        implicit: None,
        start,
        first_token: start + 2,
        end: start + 5,
    }
}

impl Ask {
    fn short(mut self, place: usize) -> Ask {
        self.markers.push((place, Ttl::Short));
        self
    }

    fn long(mut self, place: usize) -> Ask {
        self.markers.push((place, Ttl::Long));
        self
    }

    fn implicit(self, ttl: Ttl) -> Ask {
        Ask {
            implicit: Some(ttl),
            ..self
        }
    }
}

/// A conversation with messages of these sizes, of which the first is a person's.
fn chat(sizes: &[u64]) -> Vec<Part> {
    let kinds = [Kind::Human, Kind::Assistant].into_iter().cycle();
    kinds
        .zip(0..)
        .zip(sizes)
        .map(|((kind, text), &tokens)| (kind, text, tokens))
        .collect()
}

/// The same conversation for `count` messages of 1,000 tokens.
fn blocks(count: usize) -> Vec<Part> {
    chat(&vec![1_000; count])
}

fn time(seconds: u64) -> Time {
    Time::default() + Duration::from_secs(seconds)
}

fn rules(provider: &str, model: &str) -> Rules {
    CATALOG.provider(provider).unwrap().rules(model)
}

/// The bill of each request, from a cache that starts empty.
fn serve(rules: &Rules, asks: &[Ask]) -> Vec<Usage> {
    let mut chains = Chains::default();
    let mut known: HashMap<Part, BlockId> = HashMap::default();
    let mut prefixes_of = |ask: &Ask| {
        let mut prefixes = vec![Prefix::default()];
        for &part @ (kind, _, tokens) in &ask.parts {
            let new = || chains.add_block(Block::opaque(kind, Tokens(tokens)));
            let block = *known.entry(part).or_insert_with(new);
            let last = prefixes[prefixes.len() - 1];
            prefixes.push(if kind == Kind::System && last.history == Node::ROOT {
                Prefix::in_head(chains.push(last.head, block))
            } else {
                Prefix {
                    history: chains.push(last.history, block),
                    ..last
                }
            });
        }
        prefixes
    };
    let prefixes: Vec<Vec<Prefix>> = asks.iter().map(&mut prefixes_of).collect();
    // Any provider file opens the mechanism that the rules name.
    let mut cache = CATALOG.provider("ideal").unwrap().open(rules);
    let bill = |(ask, prefixes): (&Ask, Vec<Prefix>)| {
        let marker = |&(place, ttl): &(usize, Ttl)| Marker {
            at: prefixes[place],
            ttl: rules.clamp(ttl),
        };
        let markers: Vec<Marker> = ask.markers.iter().map(marker).collect();
        let prompt = prefixes[ask.parts.len()];
        let call = Call {
            chains: &chains,
            prompt,
            markers: &markers,
            implicit: ask.implicit.map(|ttl| rules.clamp(ttl)),
            start: time(ask.start),
            readable: time(match rules.readable {
                Readable::Start => ask.start,
                Readable::FirstToken => ask.first_token,
                Readable::End => ask.end,
            }),
            scale: None,
        };
        cache.serve(&call).usage(chains.tokens(prompt))
    };
    asks.iter().zip(prefixes).map(bill).collect()
}

/// Each request's tokens: read, written short, written long, and plain.
fn splits(rules: &Rules, asks: &[Ask]) -> Vec<[u64; 4]> {
    let split = |bill: Usage| [bill.read, bill.write_short, bill.write_long, bill.uncached];
    serve(rules, asks)
        .into_iter()
        .map(|bill| split(bill).map(|tokens| tokens.0))
        .collect()
}

fn reads(rules: &Rules, asks: &[Ask]) -> Vec<u64> {
    serve(rules, asks).iter().map(|bill| bill.read.0).collect()
}

/// What the requests cost, in prompts of the first one's size at the plain price.
fn cost_in_prompts(provider: &str, model: &str, asks: &[Ask]) -> f64 {
    let rates = CATALOG.prices.get(model).unwrap().period(None).usd;
    let bills = serve(&rules(provider, model), asks);
    let total: Money = bills.iter().map(|bill| rates.cost(bill)).sum();
    total.share_of(rates.input * bills[0].prompt()).unwrap()
}
