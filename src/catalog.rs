//! The providers and prices that a run knows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{self, Document};
use crate::error::{Error, Result};
use crate::price::Prices;
use crate::provider::{
    BUILTIN, Mechanism, Provider, ProviderFile, Rules, parse_capacity, split_capacity,
};
use crate::trace::Route;
use crate::units::Tokens;

/// Providers' cache rules and models' prices. [`Catalog::default`] holds the built-in ones.
#[derive(Clone)]
pub struct Catalog {
    pub(crate) prices: Prices,
    /// The providers that are TOML files, in the order in which they claim recorded models.
    pub(crate) files: Vec<Arc<ProviderFile>>,
    plugged_in: Vec<Arc<dyn Provider>>,
    /// The provider that served every recorded request, whatever the logs suggest.
    pub(crate) host: Option<String>,
    /// The price and provider files that were added, which no output may replace.
    pub(crate) paths: Vec<PathBuf>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        let mut files = Vec::new();
        for text in BUILTIN {
            let file = ProviderFile::parse(
                Document {
                    origin: "built-in provider",
                    text,
                },
                &files,
            );
            files.push(Arc::new(file.expect("the built-in providers are valid")));
        }
        Catalog {
            prices: Prices::builtin(),
            files,
            plugged_in: Vec::new(),
            host: None,
            paths: Vec::new(),
        }
    }
}

impl Catalog {
    /// Adds the prices of a TOML file, or of LiteLLM's or genai-prices' JSON, in place of any for
    /// the same models.
    pub fn add_prices(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.paths.push(path.as_ref().to_owned());
        self.prices.add_file(path.as_ref())
    }

    /// Adds `prices.json` and then `prices.toml`, if the user has them in `~/.config/cachereplay`.
    /// `XDG_CONFIG_HOME`, or on Windows `APPDATA`, stands in for `~/.config`.
    pub fn add_user_prices(&mut self) -> Result<()> {
        config::user_folder().map_or(Ok(()), |folder| self.prices.add_user_files(&folder))
    }

    /// Adds a provider, in place of any of the same name.
    pub fn add_provider(&mut self, provider: impl Provider + 'static) {
        self.plugged_in.insert(0, Arc::new(provider));
    }

    /// Adds the provider that a TOML file describes, and returns its name.
    pub fn add_provider_file(&mut self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        let origin = path.display().to_string();
        let text = config::read_text(path)?;
        self.paths.push(path.to_owned());
        let mut file = ProviderFile::parse(
            Document {
                origin: &origin,
                text: &text,
            },
            &self.files,
        )?;
        let name = file.name.clone();
        match self.files.iter_mut().find(|known| known.name == name) {
            Some(known) => {
                file.inherit_names(known);
                *known = Arc::new(file);
            }
            None => self.files.push(Arc::new(file)),
        }
        Ok(name)
    }

    /// Takes a provider as a user gives it, by its name or as a file, which is then added. Either
    /// may end in a capacity, as `self-hosted:2M` does. Returns the name to ask for it by.
    pub fn resolve_provider(&mut self, given: &str) -> Result<String> {
        let (name, _) = split_capacity(given);
        let resolved = if config::is_file_name(name) {
            self.add_provider_file(name)? + &given[name.len()..]
        } else {
            given.to_owned()
        };
        self.sized_provider(&resolved)?;
        Ok(resolved)
    }

    /// Takes the logs that are read from now on as billed by this provider, whatever they suggest.
    pub fn set_recorded_provider(&mut self, name: &str) -> Result<()> {
        self.host = Some(self.provider(name)?.name().to_owned());
        Ok(())
    }

    pub(crate) fn provider(&self, name: &str) -> Result<&dyn Provider> {
        let files = self.files.iter().map(|file| &**file as &dyn Provider);
        let all = self
            .plugged_in
            .iter()
            .map(|provider| &**provider)
            .chain(files);
        all.clone()
            .find(|provider| provider.name() == name)
            .ok_or_else(|| {
                let names: Vec<&str> = all.map(Provider::name).collect();
                Error::Invalid(format!(
                    "unknown provider `{name}`; choose from {}, or give a TOML file",
                    names.join(", ")
                ))
            })
    }

    /// The provider of a name such as `self-hosted:2M`, and the capacity that the name gives it.
    pub(crate) fn sized_provider(&self, given: &str) -> Result<(&dyn Provider, Option<Tokens>)> {
        let (name, capacity) = split_capacity(given);
        let provider = self.provider(name)?;
        if capacity.is_some() && provider.rules("").mechanism != Mechanism::Lru {
            return Err(Error::Invalid(format!(
                "the cache of {name} has no capacity to set; that of self-hosted has"
            )));
        }
        Ok((
            provider,
            capacity
                .map(parse_capacity)
                .transpose()
                .map_err(Error::Invalid)?,
        ))
    }

    /// Whether a provider can be sent `model`. One that lists no models takes any.
    pub(crate) fn offers(&self, provider: &dyn Provider, model: &str) -> bool {
        let file = self.files.iter().find(|file| file.name == provider.name());
        provider.model_for(model) == model
            && file.is_none_or(|file| file.serves.is_empty() || file.lists(model))
    }

    /// The name by which clients' settings know a provider. A user's file goes by the built-in
    /// provider that it is like.
    pub(crate) fn known_as<'a>(&'a self, provider: &'a str, model: &str) -> &'a str {
        let mut added = self.files[BUILTIN.len()..].iter();
        let file = added.find(|file| file.name == provider);
        file.and_then(|file| file.base_for(model))
            .map_or(provider, |base| &base.name)
    }

    /// The name of the provider that offers `model` first hand.
    pub(crate) fn maker_of(&self, model: &str) -> Option<&str> {
        self.files
            .iter()
            .find(|file| file.lists(model))
            .map(|file| &*file.name)
    }

    /// The name of the provider that a client's log calls `alias`.
    pub(crate) fn provider_called(&self, alias: &str) -> Option<&str> {
        let file = self
            .files
            .iter()
            .find(|file| file.aliases.iter().any(|own| own == alias));
        file.map(|file| &*file.name)
    }

    /// The name of the provider that a URL, or a cloud's id for a model, points to.
    pub(crate) fn provider_at(&self, address: &str) -> Option<&str> {
        let file = self
            .files
            .iter()
            .find(|file| file.hosts.iter().any(|it| address.contains(it)));
        file.map(|file| &*file.name)
    }

    /// The provider that a recorded request went to.
    pub(crate) fn provider_of(&self, route: &Route) -> &dyn Provider {
        self.provider(&route.provider).unwrap_or(&*self.files[0])
    }

    /// The rules of each of a trace's `routes`, in their order.
    pub(crate) fn rules_by_route(&self, routes: &[Route]) -> Vec<Rules> {
        routes.iter().map(|route| self.rules_of(route)).collect()
    }

    pub(crate) fn rules_of(&self, route: &Route) -> Rules {
        self.provider_of(route).rules(&route.model)
    }
}
