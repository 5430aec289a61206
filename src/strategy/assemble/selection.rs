//! Which `place` rule each layer follows, and what a user should hear of how the rules applied.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::strategy::assembly::Place;
use crate::trace::{Block, BlockId, Chains, Kind, Layer, LayerId, Layers, Name};
use crate::warning::{Warning, WarningKind};

pub(super) struct Selector<'a> {
    rules: &'a [Place],
    rule_of: HashMap<LayerId, Option<usize>>,
    /// The names of the fresh layers that were frozen, and of the pinned ones that were moved.
    frozen: BTreeSet<Name>,
    moved: BTreeSet<Name>,
}

impl<'a> Selector<'a> {
    pub fn new(rules: &'a [Place]) -> Selector<'a> {
        Selector {
            rules,
            rule_of: HashMap::default(),
            frozen: BTreeSet::new(),
            moved: BTreeSet::new(),
        }
    }

    /// A layer follows the first rule with its name, or else with its role, or else with no name.
    /// Only a name selects the tools.
    pub fn rule_of(&mut self, block: &Block, layers: &Layers) -> Option<usize> {
        let id = block.layer?;
        let layer = layers.get(id);
        let first = |selects: &dyn Fn(&Place) -> bool| {
            let applies = |rule: &Place| rule.fits_rate_of(layer) && selects(rule);
            self.rules.iter().position(applies)
        };
        let rule = *self.rule_of.entry(id).or_insert_with(|| {
            first(&|rule| rule.layers.iter().any(|name| layer.is_called(name)))
                .or_else(|| first(&|rule| by_role(rule, layer, layers).is_some()))
                .or_else(|| first(&|rule| rule.layers.is_empty()))
        });
        rule.filter(|&rule| block.kind != Kind::Tool || !self.rules[rule].layers.is_empty())
    }

    /// Notes that the model got the blocks `sent` where the logs have `current`.
    pub fn note_held_back(
        &mut self,
        sent: &[BlockId],
        current: &[BlockId],
        chains: &Chains,
        layers: &Layers,
    ) {
        let layer_of = |id: &BlockId| chains.block(*id).layer;
        for layer in BTreeSet::from_iter(sent.iter().chain(current).filter_map(layer_of)) {
            let is_own = |id: &&BlockId| layer_of(id) == Some(layer);
            let layer = layers.get(layer);
            if layer.fresh && sent.iter().filter(is_own).ne(current.iter().filter(is_own)) {
                self.frozen.insert(layer.name.clone());
            }
        }
    }

    /// Notes each pinned layer that has left the head, or that has changed sides with another.
    pub fn note_moves(
        &mut self,
        recorded: &[BlockId],
        placed: &[BlockId],
        chains: &Chains,
        layers: &Layers,
    ) {
        let layer_of = |id: &BlockId| chains.block(*id).layer;
        let is_pinned = |layer: &LayerId| layers.get(*layer).pinned;
        let pinned = recorded.iter().filter_map(layer_of).filter(is_pinned);
        for layer in BTreeSet::from_iter(pinned) {
            let [old, new] = [recorded, placed].map(|blocks| {
                let place = blocks.iter().position(|id| layer_of(id) == Some(layer))?;
                Some(blocks.split_at(place))
            });
            let has_moved = match (old, new) {
                (Some((old_before, _)), Some((new_before, _))) => {
                    let was_before = BTreeSet::from_iter(old_before.iter().filter_map(layer_of));
                    let mut before = new_before.iter().filter_map(layer_of);
                    before.any(|other| !was_before.contains(&other))
                }
                _ => true,
            };
            if has_moved {
                self.moved.insert(layers.get(layer).name.clone());
            }
        }
    }

    /// `layers` are those of the recorded trace.
    pub fn warnings(&self, layers: &Layers) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            if !rule.optional {
                warnings.extend(unmatched(rule, index + 1, layers));
                warnings.extend(self.widened(index, layers));
            }
        }
        warnings.extend(self.overruled());
        warnings
    }

    /// A warning for each fresh layer that was frozen, and for each pinned one that was moved.
    pub fn overruled(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let overruled = [
            (&self.frozen, "gives the model an old version of", "fresh"),
            (&self.moved, "moves", "pinned"),
        ];
        for (names, verb, flag) in overruled {
            warnings.extend(names.iter().map(|name| {
                let message = format!("the strategy {verb} `{name}`, which is marked {flag}");
                Warning::new(WarningKind::OverruledLayer, message)
            }));
        }
        warnings
    }

    /// Says which layers a rule took by their role, where one has the very name that it gives.
    fn widened(&self, index: usize, layers: &Layers) -> Option<Warning> {
        let rule = &self.rules[index];
        let taken = self.rule_of.iter().filter_map(|(&id, &own)| {
            let layer = layers.iter().nth(id.index())?;
            let role = by_role(rule, layer, layers)?;
            let is_named = rule.layers.iter().any(|name| layer.is_called(name));
            let is_surprise = own == Some(index) && !is_named && layers.has_name(role);
            is_surprise.then(|| format!("`{}` (role {role})", layer.name))
        });
        let taken = Vec::from_iter(BTreeSet::from_iter(taken));
        let message = format!(
            "place rule {} also took {}. Put `exact_names = true` at the top of the strategy to select by name alone",
            index + 1,
            taken.join(", ")
        );
        (!taken.is_empty()).then(|| Warning::new(WarningKind::SelectedByRole, message))
    }
}

/// The name in a rule that selects a layer as its role.
fn by_role<'a>(rule: &'a Place, layer: &Layer, layers: &Layers) -> Option<&'a Name> {
    let mut roles = rule.layers.iter().filter(|name| layer.has_role(name));
    roles.find(|name| rule.names_are_roles || !layers.has_name(name))
}

/// A warning for each name of a rule that no layer answers to, or for a rule without names.
fn unmatched(rule: &Place, number: usize, layers: &Layers) -> Vec<Warning> {
    let candidates = || layers.iter().filter(|layer| rule.fits_rate_of(layer));
    let is_idle = |name: &&Name| {
        let is_added = rule.add.is_some() && rule.layers.first() == Some(name);
        !is_added && !candidates().any(|layer| layer.is_called(name) || layer.has_role(name))
    };
    let rates = rule.changes.iter().map(ToString::to_string);
    let described = |name: Option<&Name>| {
        let words = name.map(Name::to_string).into_iter().chain(rates.clone());
        Vec::from_iter(words).join(", ")
    };
    let mut idle = Vec::from_iter(rule.layers.iter().filter(is_idle).map(Some));
    if rule.layers.is_empty() && candidates().all(|layer| *layer.name == *Layer::TOOLS) {
        idle.push(None);
    }
    let warning = |name| {
        let message = format!(
            "place rule {number} ({}) matched no layer; `cachereplay layers` lists them",
            described(name)
        );
        Warning::new(WarningKind::UnmatchedRule, message)
    };
    idle.into_iter().map(warning).collect()
}
