//! What the catalog knows: providers' rules and models' prices.

use serde::Serialize;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::price::{self, Model, Period};
use crate::provider::{Provider, ProviderFile, Rules};

#[derive(Debug, Serialize)]
pub struct Providers<'a> {
    pub providers: Vec<ProviderEntry<'a>>,
}

#[derive(Debug, Serialize)]
pub struct ProviderEntry<'a> {
    pub name: &'a str,
    pub about: &'a str,
    pub checked: Option<String>,
    pub source: Option<&'a str>,
    pub serves: &'a [String],
    pub like: Vec<&'a str>,
    pub default_model: Option<&'a str>,
    /// For the default model.
    pub rules: Rules,
    pub assumptions: &'a [String],
    pub toml: &'a str,
}

#[derive(Debug, Serialize)]
pub struct Models<'a> {
    pub models: Vec<ModelEntry<'a>>,
    /// The name that was asked for, as it is priced. It is empty when all models were.
    #[serde(skip)]
    pub asked: String,
}

#[derive(Debug, Serialize)]
pub struct ModelEntry<'a> {
    pub name: &'a str,
    /// Where its requests go unless a log says otherwise.
    pub provider: Option<&'a str>,
    pub rules: Option<Rules>,
    /// The period in force when the prices were checked.
    pub price: &'a Period,
    #[serde(flatten)]
    pub model: &'a Model,
    /// Whether its price comes from one of the user's files.
    #[serde(skip)]
    pub is_added: bool,
}

/// The provider called `name`, or all of them.
pub fn providers<'a>(catalog: &'a Catalog, name: Option<&str>) -> Providers<'a> {
    let files = catalog
        .files
        .iter()
        .filter(|file| name.is_none_or(|name| name == file.name));
    Providers {
        providers: files.map(|file| entry(file)).collect(),
    }
}

fn entry(file: &ProviderFile) -> ProviderEntry<'_> {
    ProviderEntry {
        name: &file.name,
        about: &file.about,
        checked: file.checked.map(|date| date.to_string()),
        source: file.source.as_deref(),
        serves: &file.serves,
        like: file.bases.iter().map(|base| &*base.name).collect(),
        default_model: file.default_model.as_deref(),
        rules: file.rules(file.default_model.as_deref().unwrap_or_default()),
        assumptions: &file.assumptions,
        toml: &file.text,
    }
}

/// The models whose names hold `text`, in its own spelling or the plain one.
pub fn models<'a>(catalog: &'a Catalog, text: &str) -> Result<Models<'a>> {
    let resolved = catalog.prices.resolve(text);
    let spellings = [text.to_lowercase(), resolved.clone()];
    let is_wanted = |name: &str| {
        name.contains(&spellings[0]) || (!spellings[1].is_empty() && name.contains(&spellings[1]))
    };
    let wanted = catalog
        .prices
        .names()
        .into_iter()
        .filter(|name| is_wanted(name));
    let models: Vec<_> = wanted
        .filter_map(|name| {
            let model = catalog.prices.get(name)?;
            let provider = catalog.maker_of(name);
            let maker = provider.and_then(|provider| catalog.provider(provider).ok());
            let rules = maker.map(|maker| maker.rules(name));
            let is_added = catalog.prices.is_added(name);
            Some(ModelEntry {
                name,
                provider,
                rules,
                price: model.period(None),
                model,
                is_added,
            })
        })
        .collect();
    if models.is_empty() {
        return Err(Error::Invalid(format!(
            "no model's name holds `{text}`. `cachereplay models` lists those that have a price. {}",
            price::how_to_add(&resolved)
        )));
    }
    Ok(Models {
        models,
        asked: resolved,
    })
}
