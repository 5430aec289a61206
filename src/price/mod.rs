//! List prices by model and date. This is the one place where tokens become money.

mod assumed;
mod builtin;
mod caveats;
mod file;
mod genai_prices;
mod litellm;
mod model;
mod off_peak;
mod offers;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use caveats::{Caveats, how_to_add};
use model::Tier;
pub(crate) use model::{Model, Period, Rates};

use crate::config::{self, Document};
use crate::error::Result;
use crate::model_name;
use crate::trace::{Name, Tariff};

/// The built-in prices, under those that files have added.
#[derive(Clone, Debug)]
pub(crate) struct Prices {
    added: BTreeMap<String, Model>,
    /// The models that a file in the configuration folder prices, each with that file's path.
    from_user_folder: BTreeMap<String, Name>,
}

impl Prices {
    pub fn builtin() -> Prices {
        Prices {
            added: BTreeMap::new(),
            from_user_folder: BTreeMap::new(),
        }
    }

    /// Puts the models of a price file in place of those with the same names.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let models = self.read(path)?;
        self.from_user_folder
            .retain(|name, _| !models.contains_key(name));
        self.added.extend(models);
        Ok(())
    }

    /// Adds the price files that a configuration folder has.
    pub fn add_user_files(&mut self, folder: &Path) -> Result<()> {
        for path in ["prices.json", "prices.toml"].map(|name| folder.join(name)) {
            if path.exists() {
                let models = self.read(&path)?;
                let origin = Name::from(path.display().to_string());
                let names = models.keys().map(|name| (name.clone(), origin.clone()));
                self.from_user_folder.extend(names);
                self.added.extend(models);
            }
        }
        Ok(())
    }

    fn read(&self, path: &Path) -> Result<BTreeMap<String, Model>> {
        let origin = path.display().to_string();
        let document = Document {
            origin: &origin,
            text: &config::read_text(path)?,
        };
        let mut models = if is_json(document.text) {
            offers::parse(document, self)?
        } else {
            with_plain_names(file::parse(document)?)
        };
        for (name, model) in &mut models {
            if let Some(known) = self.get(&model_name::normalize(name)) {
                model.window = model.window.or(known.window);
                model.tokenizer = model.tokenizer.or(known.tokenizer);
            }
        }
        Ok(models)
    }

    /// The name under which a spelling is priced and shown.
    pub fn resolve(&self, spelling: &str) -> String {
        match self.split_tier(spelling) {
            Some((name, _)) => name,
            None => self.closest_name(spelling),
        }
    }

    /// The tier and region that a spelling names, as `:batch` and `us.openai.` do.
    pub fn tariff(&self, spelling: &str) -> Tariff {
        let tier = self
            .split_tier(spelling)
            .map(|(_, tier)| tier)
            .unwrap_or_default();
        Tariff {
            regional: model_name::is_regional(spelling),
            ..tier
        }
    }

    /// The fullest form of a spelling that has a price, or else its plain form.
    fn closest_name(&self, spelling: &str) -> String {
        let plain = model_name::normalize(spelling);
        let forms = [spelling.to_lowercase(), model_name::without_path(spelling)];
        // A user's price for `x` covers `x-latest` too, although the built-in table has the alias.
        let is_users_alias = forms[1].ends_with("-latest") && self.is_added(&plain);
        let is_priced = |form: &String| {
            self.is_added(form) || (!is_users_alias && builtin::get(form).is_some())
        };
        forms.into_iter().find(is_priced).unwrap_or(plain)
    }

    /// The model and tier of a gateway's name such as `gpt-5.5-fast`. The ending is a tier only if
    /// the whole name has no price and the model has one for that tier.
    fn split_tier(&self, spelling: &str) -> Option<(String, Tariff)> {
        let (model, ending) = spelling.rsplit_once([':', '-'])?;
        let tier = Tariff::of_tier(ending);
        if tier == Tariff::default() || self.get(&self.closest_name(spelling)).is_some() {
            return None;
        }
        let name = self.closest_name(model);
        let is_priced = self.get(&name)?.period(None).unpriced_tier(tier).is_none();
        is_priced.then_some((name, tier))
    }

    pub fn get(&self, name: &str) -> Option<&Model> {
        self.added.get(name).or_else(|| builtin::get(name))
    }

    pub fn is_added(&self, name: &str) -> bool {
        self.added.contains_key(name)
    }

    /// Every name that has a price, in order.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.added.keys().map(String::as_str).collect();
        names.extend(builtin::names());
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// genai-prices' JSON is a list of objects, while TOML can begin with a `[[table]]`.
fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    text.strip_prefix('[')
        .unwrap_or(text)
        .trim_start()
        .starts_with('{')
}

/// Lets `models` be found under their plain names too, each taken from its shortest spelling.
fn with_plain_names(mut models: BTreeMap<String, Model>) -> BTreeMap<String, Model> {
    let mut spellings: Vec<String> = models.keys().cloned().collect();
    spellings.sort_by_key(String::len);
    for spelling in spellings {
        let model = models[&spelling].clone();
        // `mistral-large-latest` has moved on from the model that is called `mistral-large`.
        if spelling.ends_with("-latest") {
            models
                .entry(model_name::without_path(&spelling))
                .or_insert(model.clone());
        }
        models
            .entry(model_name::normalize(&spelling))
            .or_insert(model);
    }
    models
}
