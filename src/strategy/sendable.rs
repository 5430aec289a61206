//! Which parts of a strategy can be carried out on requests as they pass, and which cannot.

use std::sync::LazyLock;

use super::assembly::{Assembly, Place, Refresh, Subagents};
use super::mark::Spot;
use super::{PRESETS, Strategy, StrategyFile};
use crate::trace::{Layer, Name};

impl Assembly {
    /// The `place` rules, without what only a replay can do: cut text by tokens, or make some up.
    pub(crate) fn sendable(&self) -> Vec<Place> {
        let rules = self.preset_rules().unwrap_or(&self.place);
        let sendable = |rule: &Place| Place {
            cap: None,
            add: None,
            refresh: match rule.refresh {
                Refresh::Request => Refresh::Live,
                other => other,
            },
            ..rule.clone()
        };
        rules.iter().map(sendable).collect()
    }

    /// A preset's `place` rules, if these are a copy of them, as `cachereplay strategies` prints it.
    fn preset_rules(&self) -> Option<&'static Vec<Place>> {
        static ALL: LazyLock<Vec<Vec<Place>>> = LazyLock::new(|| {
            let presets = PRESETS.iter().flat_map(|it| StrategyFile::listed(it.0));
            presets.map(|preset| preset.assembly.place).collect()
        });
        let as_preset = |rule: &Place| Place {
            optional: true,
            names_are_roles: true,
            ..rule.clone()
        };
        let own = Vec::from_iter(self.place.iter().map(as_preset));
        ALL.iter().find(|rules| **rules == own)
    }
}

impl Place {
    pub fn is_only_for_tools(&self) -> bool {
        !self.layers.is_empty() && self.layers.iter().all(|name| **name == *Layer::TOOLS)
    }
}

impl StrategyFile {
    /// The layers that its `mark` rules name.
    pub(crate) fn marked_layers(&self) -> impl Iterator<Item = &Name> {
        self.mark.iter().flatten().flat_map(|rule| &rule.layer)
    }

    pub(crate) fn marks_stable_layers(&self) -> bool {
        self.mark.iter().flatten().any(|it| it.at == Spot::Stable)
    }

    pub(crate) fn marks_scaffolds(&self) -> bool {
        self.mark.iter().flatten().any(|rule| rule.scaffold)
    }

    /// Whether what it does to a request depends on that request's layers, or on who sends it.
    pub(crate) fn needs_landmarks(&self) -> bool {
        self.assembly.place.iter().any(|it| !it.is_only_for_tools())
            || self.marks_stable_layers()
            || self.marks_scaffolds()
            || self.marked_layers().next().is_some()
            || self.mark.iter().flatten().any(|it| it.agent.is_some())
    }
}

/// What a strategy does that no planner can, as in "sends pings and rewrites the history". Only a
/// `file` shows whether it pings.
pub(crate) fn unsendable(strategy: &dyn Strategy, file: Option<&StrategyFile>) -> Option<String> {
    let unchanged = Assembly::default();
    let assembly = strategy.assembly().unwrap_or(&unchanged);
    let places = |is_such: fn(&Place) -> bool| assembly.place.iter().any(is_such);
    let parts = [
        (file.is_some_and(StrategyFile::pings), "sends pings"),
        (!assembly.rewrite.is_empty(), "rewrites the history"),
        (
            assembly.subagents != Subagents::Recorded,
            "gives subagents another history",
        ),
        (places(|rule| rule.cap.is_some()), "caps a layer"),
        (
            places(|rule| rule.add.is_some() || rule.refresh == Refresh::Request),
            "makes up the text of a layer",
        ),
    ];
    let parts = Vec::from_iter(parts.into_iter().filter(|it| it.0).map(|it| it.1));
    Some(match parts.split_last()? {
        (only, []) => (*only).to_owned(),
        (last, others) => format!("{} and {last}", others.join(", ")),
    })
}
