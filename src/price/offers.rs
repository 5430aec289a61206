//! Other projects' price lists in JSON, in which many sellers offer the same model.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Model, Period, Prices, genai_prices, litellm, with_plain_names};
use crate::config::Document;
use crate::error::Result;
use crate::units::Tokens;

/// The sellers that have models of their own, as either list calls them.
const MAKERS: &[&str] = &[
    "anthropic",
    "openai",
    "gemini",
    "google",
    "deepseek",
    "moonshot",
    "moonshotai",
    "dashscope",
    "xai",
    "x-ai",
    "zai",
    "minimax",
    "mistral",
    "meta",
];

/// What one seller charges for one model.
pub(super) struct Offer {
    /// `None` in a list that a user wrote, whose prices count as the maker's.
    pub seller: Option<String>,
    pub name: String,
    /// Earliest first, and never empty.
    pub periods: Vec<Period>,
    pub window: Option<Tokens>,
}

impl Offer {
    fn is_resold(&self) -> bool {
        match self.seller.as_deref() {
            // Google Cloud also resells other makers' models.
            Some("google") => !self.name.contains("gemini"),
            Some(seller) => !MAKERS.contains(&seller),
            None => false,
        }
    }
}

/// A reseller's price stands for a model's plain name only if neither its maker nor `known` has one.
pub(super) fn parse(document: Document<'_>, known: &Prices) -> Result<BTreeMap<String, Model>> {
    let json = document.parse_json()?;
    let offers = match &json {
        Value::Object(entries) if !json["providers"].is_array() => {
            litellm::offers(entries, document.origin)?
        }
        _ => genai_prices::offers(
            json.get("providers").unwrap_or(&json),
            document.origin,
            known,
        )?,
    };
    let mut first_hand = BTreeMap::new();
    let mut resold = BTreeMap::new();
    for offer in offers {
        let models = if offer.is_resold() {
            &mut resold
        } else {
            &mut first_hand
        };
        models.entry(offer.name).or_insert(Model {
            periods: offer.periods,
            window: offer.window,
            tokenizer: None,
            source: document.origin.into(),
            checked: None,
        });
    }
    let mut prices = with_plain_names(resold.clone());
    prices.retain(|name, _| known.get(&known.resolve(name)).is_none());
    prices.extend(with_plain_names(first_hand).into_iter().chain(resold));
    Ok(prices)
}
