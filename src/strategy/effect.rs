//! What a change does to what the model sees.

use serde::Serialize;

/// The strongest thing that a change does to what the model sees, from the mildest on. A cheaper
/// change is a better one only at the same effect.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    serde::Deserialize,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// The same prompt, as with other markers, TTLs or pings.
    #[default]
    None,
    /// The same content in another place or form, or with something added.
    Moves,
    /// An older version of a layer, a message or a setting.
    Freezes,
    /// Less, as after compaction, pruning or a cap.
    Removes,
}

impl Effect {
    pub(crate) fn raise_to(&mut self, other: Effect) {
        *self = other.max(*self);
    }
}
