//! Listings of the providers, the models and the preset strategies.

use serde::Serialize;
use serde_json::json;

use super::answer::{Answer, Detail};
use super::figures::Listing;
use crate::analysis::listing;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::provider::split_capacity;
use crate::report::{Page, Table, view};
use crate::strategy::{PRESETS, StrategyFile};
use crate::text::strip_control_chars;

impl Catalog {
    /// Lists the cache rules of the providers that are files, or of the one with this name. The
    /// text of one provider is its TOML.
    pub fn providers(&self, name: Option<&str>) -> Result<Answer<Listing>> {
        name.map(|name| self.sized_provider(name)).transpose()?;
        let listed = listing::providers(self, name.map(|name| split_capacity(name).0));
        let toml = match &listed.providers[..] {
            [one] => Some(strip_control_chars(
                &one.toml.replace('\r', "").replace('\t', " "),
            )),
            _ => None,
        };
        let names = listed.providers.iter().map(|provider| provider.name);
        rendered(names, &listed, view::providers(&listed), toml)
    }

    /// Lists the prices of the models whose name holds `text`. It fails if there is none.
    pub fn models(&self, text: &str) -> Result<Answer<Listing>> {
        let listed = listing::models(self, text)?;
        rendered(
            listed.models.iter().map(|model| model.name),
            &listed,
            view::models(&listed),
            None,
        )
    }
}

impl StrategyFile {
    /// Lists the presets, or the one with this name. The text of one preset is its TOML.
    pub fn presets(name: Option<&str>) -> Result<Answer<Listing>> {
        let names: Vec<&str> = match name {
            Some(name) => vec![name],
            None => PRESETS.iter().map(|preset| preset.0).collect(),
        };
        let mut presets = Vec::new();
        let mut table = Table::new(&["strategy", "what it does"]);
        for &name in &names {
            let about = StrategyFile::listed(name)?.about;
            table.row(&[&name, &about]);
            let toml = StrategyFile::preset_text(name)?;
            presets.push(json!({"name": name, "about": about, "toml": toml}));
        }
        let mut page = Page::default();
        page.table(table);
        page.note("`cachereplay strategies NAME` prints one, as a start for your own.");
        let toml = name
            .map(StrategyFile::preset_text)
            .transpose()?
            .map(str::to_owned);
        rendered(
            names.into_iter(),
            &json!({"strategies": presets}),
            page,
            toml,
        )
    }
}

fn rendered<'a>(
    names: impl Iterator<Item = &'a str>,
    result: &impl Serialize,
    page: Page,
    toml: Option<String>,
) -> Result<Answer<Listing>> {
    let json = serde_json::to_value(result).map_err(|cause| Error::Invalid(cause.to_string()))?;
    let listing = Listing {
        names: names.map(str::to_owned).collect(),
    };
    Ok(Answer::new(
        listing,
        Detail::Rendered { json, page, toml },
        Vec::new(),
    ))
}
