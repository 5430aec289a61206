//! What an application must do, beyond giving the file to a planner, to get the winner's figure.

use crate::strategy::{At, Place, Refresh, StrategyFile};
use crate::trace::{Landmark, Name};

#[derive(Debug, Default)]
pub struct Conditions {
    /// Whether it freezes a layer or sends one with the turn.
    pub needs_session: bool,
    /// The layers that are moved or frozen, and are known only as the text between two others.
    pub untitled: Vec<Name>,
}

impl Conditions {
    pub fn of(file: &StrategyFile) -> Conditions {
        let rules = || file.assembly.place.iter();
        let remembers = |rule: &Place| rule.at == At::Turn || rule.refresh != Refresh::Live;
        let is_untitled =
            |it: &Landmark| it.first.is_none() && it.paragraphs.is_none() && it.lines.is_none();
        let acting = rules().filter(|rule| rule.at != At::System || remembers(rule));
        let mut untitled = Vec::from_iter(acting.flat_map(|rule| rule.layers.clone()));
        untitled.retain(|name| {
            let mut landmarks = file.landmarks.layers();
            landmarks.any(|it| it.name == *name && is_untitled(it))
        });
        Conditions {
            needs_session: rules().any(remembers),
            untitled,
        }
    }
}
