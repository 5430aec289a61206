//! What the catalog knows: providers' rules and models' prices.

use serde::Serialize;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::model_name;
use crate::price::{Model, Period};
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
}

/// The provider called `name`, or all of them.
pub fn providers<'a>(catalog: &'a Catalog, name: Option<&str>) -> Providers<'a> {
    let files = catalog.files.iter().filter(|file| name.is_none_or(|name| name == file.name));
    Providers { providers: files.map(|file| entry(file)).collect() }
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
    let spellings = [text.to_lowercase(), model_name::normalize(text)];
    let is_wanted = |name: &str| {
        name.contains(&spellings[0]) || (!spellings[1].is_empty() && name.contains(&spellings[1]))
    };
    let wanted = catalog.prices.iter().filter(|(name, _)| is_wanted(name));
    let models: Vec<_> = wanted
        .map(|(name, model)| {
            let provider = catalog.maker_of(name);
            let maker = provider.and_then(|provider| catalog.provider(provider).ok());
            let rules = maker.map(|maker| maker.rules(name));
            ModelEntry { name, provider, rules, price: model.period(None), model }
        })
        .collect();
    if models.is_empty() {
        return Err(Error::Invalid(format!(
            "no model's name holds `{text}`. `cachereplay models` lists them all, and --prices adds more"
        )));
    }
    Ok(Models { models })
}
