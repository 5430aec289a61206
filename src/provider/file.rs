//! A provider as dated TOML: one of the mechanisms, its parameters, and exceptions by model.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use serde::Deserialize;
use toml::value::Datetime;
use toml::{Spanned, Table};

use super::automatic::Automatic;
use super::breakpoints::Breakpoints;
use super::lru::Lru;
use super::{Cache, Call, Mechanism, Miss, Outcome, Provider, Rules};
use crate::config::Document;
use crate::error::Result;
use crate::model_name;
use crate::trace::Prefix;

/// A recorded model goes to the first of these that serves it, unless its log names a provider.
pub(crate) const BUILTIN: &[&str] = &[
    include_str!("rules/anthropic.toml"),
    include_str!("rules/openai.toml"),
    include_str!("rules/gemini.toml"),
    include_str!("rules/deepseek.toml"),
    include_str!("rules/kimi.toml"),
    include_str!("rules/qwen.toml"),
    include_str!("rules/bedrock.toml"),
    include_str!("rules/vertex.toml"),
    include_str!("rules/other.toml"),
    include_str!("rules/other-1h.toml"),
    include_str!("rules/other-24h.toml"),
    include_str!("rules/no-cache.toml"),
    include_str!("rules/openrouter.toml"),
    include_str!("rules/self-hosted.toml"),
    include_str!("rules/ideal.toml"),
];

/// The value that takes away an inherited lifetime or capacity.
const UNSET: &str = "none";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProviderFile {
    #[serde(rename = "version")]
    _version: u32,
    pub name: String,
    #[serde(default)]
    pub about: String,
    pub checked: Option<Datetime>,
    pub source: Option<String>,
    /// Patterns of the models that it offers. Without any, it takes whatever model was recorded.
    #[serde(default)]
    pub serves: Vec<String>,
    /// Texts that show this provider when a request's URL or model id holds one.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// What clients' logs call it. Many say `openai` or `anthropic` of any server that speaks that
    /// API, so a provider's own name is not an alias unless it is listed here.
    #[serde(default)]
    pub aliases: Vec<String>,
    pub default_model: Option<String>,
    #[serde(default)]
    pub assumptions: Vec<String>,
    /// Providers whose rules it starts from: the first that serves the model, or else the last.
    #[serde(default)]
    like: Vec<Spanned<String>>,
    cache: Option<Spanned<Table>>,
    #[serde(default, rename = "model")]
    exceptions: Vec<Spanned<Exception>>,
    #[serde(skip)]
    pub bases: Vec<Arc<ProviderFile>>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    listed: ByModel<bool>,
    #[serde(skip)]
    rules: ByModel<Rules>,
}

/// Answers that were worked out before. Every replay asks again, for each model of its trace.
#[derive(Debug, Default)]
struct ByModel<T>(Mutex<HashMap<String, T>>);

impl<T: Clone> ByModel<T> {
    fn get(&self, model: &str, work_out: impl FnOnce() -> T) -> T {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = known().get(model) {
            return answer.clone();
        }
        let answer = work_out();
        known().insert(model.to_owned(), answer.clone());
        answer
    }
}

#[derive(Debug, Deserialize)]
struct Exception {
    names: Vec<String>,
    #[serde(flatten)]
    changes: Table,
}

impl ProviderFile {
    /// `known` are the providers that it may be like.
    pub fn parse(document: Document<'_>, known: &[Arc<ProviderFile>]) -> Result<ProviderFile> {
        let mut file: ProviderFile = document.parse()?;
        file.text = document.text.to_owned();
        if file.name.is_empty() || file.name.contains([':', ',', '.', '/', '\\']) {
            let message = "a provider's name cannot be empty or hold any of : , . / \\";
            return Err(document.error(line_of("name", 0, document), message));
        }
        for name in &file.like {
            let base = known
                .iter()
                .find(|base| base.name == *name.get_ref())
                .ok_or_else(|| {
                    let message =
                        format!("unknown provider `{name}`; `cachereplay providers` lists them");
                    document.error(name.span(), &message)
                })?;
            file.bases.push(base.clone());
        }
        if file.bases.is_empty() && file.cache.is_none() {
            return Err(document.error(0..0, "a provider needs a [cache] table, or `like`"));
        }
        let own = file
            .cache
            .iter()
            .map(|cache| (cache.span(), cache.get_ref()));
        let exceptions = file
            .exceptions
            .iter()
            .map(|one| (one.span(), &one.get_ref().changes));
        for (span, changes) in own.chain(exceptions) {
            // A key at a time, so that an error can name its line.
            for (key, value) in changes {
                changed(
                    &Rules::default(),
                    &Table::from_iter([(key.clone(), value.clone())]),
                )
                .map_err(|error| document.error(line_of(key, span.start, document), &error))?;
            }
        }
        let named = file.exceptions.iter().flat_map(|one| {
            one.get_ref()
                .names
                .iter()
                .map(|name| (one.span(), name.trim_end_matches('*')))
        });
        for (span, model) in file
            .cache
            .iter()
            .map(|cache| (cache.span(), ""))
            .chain(named)
        {
            if let Some(flaw) = file.rules(model).flaw() {
                return Err(document.error(span, flaw));
            }
        }
        Ok(file)
    }

    /// Takes over what this file does not say from the provider of the same name that it replaces.
    pub fn inherit_names(&mut self, replaced: &ProviderFile) {
        self.rules = ByModel::default();
        self.hosts.extend_from_slice(&replaced.hosts);
        self.aliases.extend_from_slice(&replaced.aliases);
        let spelling = replaced
            .cache
            .as_ref()
            .and_then(|cache| cache.get_ref().get("spelling"));
        if let Some((cache, spelling)) = self.cache.as_mut().zip(spelling) {
            cache
                .get_mut()
                .entry("spelling")
                .or_insert(spelling.clone());
        }
    }

    /// The provider whose rules it starts from for `model`.
    pub fn base_for(&self, model: &str) -> Option<&ProviderFile> {
        let listing = self.bases.iter().find(|base| base.lists(model));
        listing.or(self.bases.last()).map(|base| &**base)
    }

    pub fn lists(&self, model: &str) -> bool {
        self.listed.get(model, || {
            matches(&self.serves, &model_name::normalize(model))
        })
    }
}

/// Where `key` is first set after the offset `from`.
fn line_of(key: &str, from: usize, document: Document<'_>) -> std::ops::Range<usize> {
    let mut at = from;
    for line in document.text[from..].split_inclusive('\n') {
        if line
            .split('=')
            .next()
            .is_some_and(|name| name.trim() == key)
        {
            return at..at;
        }
        at += line.len();
    }
    from..from
}

/// A pattern is a name, or the beginning of one followed by `*`.
fn matches(patterns: &[String], model: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => model.starts_with(&start.to_lowercase()),
            None => pattern == model || model_name::normalize(pattern) == model,
        })
}

fn changed(rules: &Rules, changes: &Table) -> Result<Rules, String> {
    let mut table = Table::try_from(rules).map_err(|error| error.to_string())?;
    table.extend(changes.clone());
    table.retain(|key, value| {
        !matches!(key, "short" | "long" | "capacity") || value.as_str() != Some(UNSET)
    });
    table.try_into().map_err(|error| error.message().to_owned())
}

impl Provider for ProviderFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn rules(&self, model: &str) -> Rules {
        self.rules.get(model, || {
            let base = self.base_for(model);
            let inherited = base.map(|base| base.rules(model)).unwrap_or_default();
            let model = model_name::normalize(model);
            let exceptions = self.exceptions.iter().map(Spanned::get_ref);
            let exceptions = exceptions.filter(|exception| matches(&exception.names, &model));
            let own = self.cache.iter().map(Spanned::get_ref);
            own.chain(exceptions.map(|exception| &exception.changes))
                .fold(inherited, |rules, changes| {
                    changed(&rules, changes).unwrap_or(rules)
                })
        })
    }

    fn open(&self, rules: &Rules) -> Box<dyn Cache> {
        let marked = || Breakpoints::new(rules.clone());
        let automatic = || Automatic::new(rules.clone());
        match rules.mechanism {
            Mechanism::Breakpoints if rules.automatic_unmarked => Box::new(TwoModes {
                marked: marked(),
                unmarked: automatic(),
            }),
            Mechanism::Breakpoints => Box::new(marked()),
            Mechanism::Automatic => Box::new(automatic()),
            Mechanism::Lru => Box::new(Lru::new(rules.clone())),
        }
    }

    fn model_for<'a>(&'a self, model: &'a str) -> &'a str {
        match &self.default_model {
            Some(default) if !self.lists(model) => default,
            _ => model,
        }
    }
}

/// Two caches, of which a request uses one or the other.
struct TwoModes {
    marked: Breakpoints,
    unmarked: Automatic,
}

impl TwoModes {
    fn of(&mut self, call: &Call<'_>) -> &mut dyn Cache {
        if call.markers.is_empty() {
            &mut self.unmarked
        } else {
            &mut self.marked
        }
    }
}

impl Cache for TwoModes {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        self.of(call).serve(call)
    }

    fn renew(&mut self, call: &Call<'_>) {
        self.of(call).renew(call);
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        self.of(call).why_missed(entry, call)
    }
}
