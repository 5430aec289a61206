//! A strategy as versioned TOML, and the presets.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::assembly::{Assembly, Place, Rewrite, Subagents};
use super::mark::{self, Mark};
use super::origin::{OPTIMIZED, Origin};
use super::{KeepAlive, Outline, Strategy};
use crate::config::{self, Document};
use crate::error::{Error, Result};
use crate::trace::{Agent, Landmarks, Layer, Layers, Marker, Name, Trace, role};
use crate::units::{Duration, Tokens};
use crate::warning::{Warning, WarningKind};

/// The name of [`Candidate::Hindsight`], which is listed with the presets.
pub(crate) const HINDSIGHT: &str = "hindsight";

macro_rules! presets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("presets/", $name, ".toml")))),*] };
}

pub(crate) const PRESETS: &[(&str, &str)] = presets![
    "recorded",
    "none",
    "hindsight",
    "automatic",
    "system-only",
    "live",
    "hermes",
    "hermes-envelope",
    "hermes-direct",
    "hermes-micro",
    "claude-code",
    "codex",
    "opencode",
    "openclaw",
    "pi",
    "reasonix",
];

/// What a comparison can price: a strategy, or the floor under all strategies. Parse one from the
/// name of a preset or the path of a file, or make a [`custom`](Candidate::custom) one.
#[derive(Clone)]
#[non_exhaustive]
pub enum Candidate {
    /// The cheapest that any markers, TTLs and pings could have been. No client can follow it.
    Hindsight,
    /// A preset or a file.
    File(StrategyFile),
    /// A strategy that is written in Rust.
    Custom(Arc<dyn Strategy + Send>),
}

impl Candidate {
    /// A strategy that is written in Rust, to use wherever a preset or a file can be used.
    pub fn custom(strategy: impl Strategy + Send + 'static) -> Candidate {
        Candidate::Custom(Arc::new(strategy))
    }

    /// One of those that `cachereplay strategies` lists.
    pub(crate) fn listed(name: &str) -> Result<Candidate> {
        if name == HINDSIGHT {
            return Ok(Candidate::Hindsight);
        }
        StrategyFile::listed(name).map(Candidate::File)
    }

    /// A strategy file, whatever its name. A saved copy of the `hindsight` preset is the floor.
    pub(crate) fn read(path: &Path) -> Result<Candidate> {
        let file = StrategyFile::read(path)?;
        let is_floor =
            file.changes_nothing() && file.about == StrategyFile::listed(HINDSIGHT)?.about;
        Ok(if is_floor {
            Candidate::Hindsight
        } else {
            Candidate::File(file)
        })
    }

    /// The error for [`Candidate::Hindsight`] where a client would have to follow it.
    pub(crate) fn floor_is_no_strategy() -> Error {
        let message =
            "`hindsight` is a floor that `replay` and `compare` work out; no client can follow it";
        Error::Invalid(message.to_owned())
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Candidate::Hindsight => HINDSIGHT,
            Candidate::File(file) => &file.name,
            Candidate::Custom(strategy) => strategy.name(),
        }
    }
}

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Candidate").field(&self.name()).finish()
    }
}

/// A strategy that is written as TOML: a preset, a file, or text that is parsed.
#[derive(Clone, Debug, Default)]
pub struct StrategyFile {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) assembly: Assembly,
    /// `None` keeps the recorded markers.
    pub(super) mark: Option<Vec<Mark>>,
    warm: Vec<Warm>,
    uncached: bool,
    origin: Origin,
    pub(crate) landmarks: Arc<Landmarks>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    about: String,
    extends: Option<Spanned<String>>,
    cache: Option<bool>,
    #[serde(default)]
    exact_names: bool,
    subagents: Option<Subagents>,
    place: Option<Vec<Spanned<Place>>>,
    rewrite: Option<Vec<Spanned<Rewrite>>>,
    mark: Option<Vec<Spanned<Mark>>>,
    warm: Option<Vec<Spanned<Warm>>>,
    #[serde(default)]
    landmarks: Landmarks,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Warm {
    every: Duration,
    until: Duration,
    #[serde(rename = "while")]
    phase: Option<Phase>,
    agent: Option<Agent>,
    /// Only a larger prompt is worth its pings.
    #[serde(default)]
    over: Tokens,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Idle,
    Running,
}

impl StrategyFile {
    /// One of the strategies that `cachereplay strategies` lists, other than `hindsight`.
    pub fn preset(name: &str) -> Result<StrategyFile> {
        if name == HINDSIGHT {
            return Err(Candidate::floor_is_no_strategy());
        }
        StrategyFile::listed(name)
    }

    pub(crate) fn listed(name: &str) -> Result<StrategyFile> {
        let mut file = StrategyFile::parse(
            name,
            Document {
                origin: name,
                text: StrategyFile::preset_text(name)?,
            },
        )?;
        file.assembly.place.iter_mut().for_each(|rule| {
            rule.optional = true;
            rule.names_are_roles = true;
        });
        Ok(file)
    }

    pub(crate) fn preset_text(name: &str) -> Result<&'static str> {
        PRESETS
            .iter()
            .find(|preset| preset.0 == name)
            .map(|preset| preset.1)
            .ok_or_else(|| {
                let names: Vec<&str> = PRESETS.iter().map(|preset| preset.0).collect();
                Error::Invalid(format!(
                    "unknown strategy `{name}`; choose from {}, or give a TOML file",
                    names.join(", ")
                ))
            })
    }

    /// Reads a strategy file. It is named after the file.
    pub fn read(path: impl AsRef<Path>) -> Result<StrategyFile> {
        let path = path.as_ref();
        let document = Document {
            origin: &path.display().to_string(),
            text: &config::read_text(path)?,
        };
        StrategyFile::parse(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            document,
        )
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        let Assembly {
            place,
            rewrite,
            subagents,
        } = &self.assembly;
        let keeps_prompts =
            place.is_empty() && rewrite.is_empty() && *subagents == Subagents::Recorded;
        keeps_prompts && self.mark.is_none() && self.warm.is_empty() && !self.uncached
    }

    pub(crate) fn pings(&self) -> bool {
        !self.warm.is_empty()
    }

    /// What a user should know before trusting its figure on `trace`.
    pub(crate) fn warnings(&self, trace: &Trace) -> Vec<Warning> {
        let mut warnings = self.origin.warnings(&self.name, trace);
        warnings.extend(self.unmatched_marks(&trace.layers));
        warnings
    }

    /// Its rules that mark a layer which no prompt has, and which it does not add.
    fn unmatched_marks(&self, layers: &Layers) -> impl Iterator<Item = Warning> {
        self.mark
            .iter()
            .flatten()
            .zip(1..)
            .filter_map(|(rule, number)| {
                let name = rule.layer.as_ref().filter(|name| !layers.has(name))?;
                let adds = |rule: &Place| rule.add.is_some() && rule.layers.first() == Some(name);
                let message = format!(
                    "mark rule {number} ({name}) matched no layer; `cachereplay layers` lists them"
                );
                (!self.assembly.place.iter().any(adds))
                    .then(|| Warning::new(WarningKind::UnmatchedRule, message))
            })
    }

    fn parse(name: &str, document: Document<'_>) -> Result<StrategyFile> {
        let file: File = document.parse()?;
        let inherit = |name: Spanned<String>| {
            StrategyFile::preset(name.get_ref())
                .map_err(|error| document.error(name.span(), &error.to_string()))
        };
        let base = file.extends.map(inherit).transpose()?.unwrap_or_default();
        let unnamed = |rule: &Place| {
            (rule.add.is_some() && rule.layers.is_empty())
                .then_some("`add` needs a name in `layers`")
        };
        let too_fast = |rule: &Warm| {
            (rule.every < KeepAlive::FASTEST).then_some("`every` must be at least 10s")
        };
        let mut place = checked(file.place, unnamed, document)?;
        let mut mark = checked(file.mark, Mark::fault, document)?;
        // Version 0.1.0 named layers by role alone, so a file with no other names may be from it.
        let placed = place.iter().flatten().flat_map(|rule| &rule.layers);
        let marked = mark.iter().flatten().flat_map(|rule| &rule.layer);
        let is_general = |name: &Name| role::is_role(name) || **name == *Layer::TOOLS;
        let names_are_roles = !file.exact_names && placed.chain(marked).all(is_general);
        for rule in place.iter_mut().flatten() {
            rule.names_are_roles = names_are_roles;
        }
        for rule in mark.iter_mut().flatten() {
            rule.name_is_role = names_are_roles;
        }
        let mut origin = Origin::of(document.text);
        // Later versions always write `exact_names`.
        if file.about == OPTIMIZED && !file.exact_names {
            origin.adopt_first_release(place.as_deref_mut().unwrap_or_default());
        }
        Ok(StrategyFile {
            origin,
            name: name.to_owned(),
            about: file.about,
            landmarks: file.landmarks.into(),
            assembly: Assembly {
                place: place.unwrap_or(base.assembly.place),
                rewrite: checked(file.rewrite, Rewrite::fault, document)?
                    .unwrap_or(base.assembly.rewrite),
                subagents: file.subagents.unwrap_or(base.assembly.subagents),
            },
            mark: mark.or(base.mark),
            warm: checked(file.warm, too_fast, document)?.unwrap_or(base.warm),
            uncached: file.cache.map_or(base.uncached, |caches| !caches),
        })
    }
}

fn checked<T>(
    rules: Option<Vec<Spanned<T>>>,
    fault: impl Fn(&T) -> Option<&'static str>,
    document: Document<'_>,
) -> Result<Option<Vec<T>>> {
    let check = |rule: Spanned<T>| match fault(rule.get_ref()) {
        Some(message) => Err(document.error(rule.span(), message)),
        None => Ok(rule.into_inner()),
    };
    rules
        .map(|rules| rules.into_iter().map(check).collect())
        .transpose()
}

impl FromStr for StrategyFile {
    type Err = Error;
    fn from_str(text: &str) -> Result<StrategyFile> {
        StrategyFile::parse(
            "strategy",
            Document {
                origin: "strategy",
                text,
            },
        )
    }
}

impl Strategy for StrategyFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn assembly(&self) -> Option<&Assembly> {
        Some(&self.assembly)
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        self.mark.as_ref().map_or_else(
            || prompt.recorded().to_vec(),
            |rules| mark::place(rules, prompt),
        )
    }

    fn warm(&self, prompt: &Outline<'_>, idle: bool) -> Option<KeepAlive> {
        let applies = |rule: &&Warm| {
            rule.phase
                .is_none_or(|phase| (phase == Phase::Idle) == idle)
                && rule.agent.is_none_or(|agent| agent == prompt.agent())
                && prompt.tokens() > rule.over
        };
        self.warm
            .iter()
            .find(applies)
            .map(|rule| KeepAlive::new(rule.every, rule.until))
    }

    fn caches(&self) -> bool {
        !self.uncached
    }
}
