//! Warnings: what a run skipped or assumed, and went on.

mod fold;
mod tally;

use serde::{Deserialize, Serialize};
pub(crate) use tally::{Figure, Warnings};

use crate::text::one_line;

/// Something that a reader of the result should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for the kind of warning.
    pub code: &'static str,
    /// What was seen, why it matters and what to try.
    pub message: String,
    #[serde(skip)]
    pub(crate) kind: WarningKind,
    /// How many lines of the logs it says were skipped.
    #[serde(skip)]
    pub(crate) skipped_lines: usize,
    /// The numbers in the message that add up across shards.
    #[serde(skip)]
    pub(crate) figures: [Option<Figure>; 2],
}

impl Warning {
    /// The message is kept to one line, since it may quote a log.
    pub(crate) fn new(kind: WarningKind, message: impl Into<String>) -> Warning {
        Warning {
            code: kind.into(),
            message: one_line(&message.into()),
            kind,
            skipped_lines: 0,
            figures: [None; 2],
        }
    }

    /// The same warnings, each once.
    pub(crate) fn distinct(mut warnings: Vec<Warning>) -> Vec<Warning> {
        let mut seen = foldhash::HashSet::default();
        warnings.retain(|warning| seen.insert((warning.code, warning.message.clone())));
        warnings
    }

    /// Says which one or two numbers the message holds, as each of them displays.
    pub(crate) fn counting(self, figures: impl IntoIterator<Item = Figure>) -> Warning {
        let mut figures = figures.into_iter();
        Warning {
            figures: [figures.next(), figures.next()],
            ..self
        }
    }

    /// Adds an indented line for each of the places that the warning is about.
    pub(crate) fn listing(mut self, places: impl IntoIterator<Item = String>) -> Warning {
        self.message.extend(
            places
                .into_iter()
                .map(|place| format!("\n  {}", one_line(&place))),
        );
        self
    }
}

/// The kinds of warning. A kind's name in snake case is its code in JSON, so none is ever renamed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum WarningKind {
    AggregatedRows,

    BadLines,
    BaselineWithoutCost,
    BaselineWithoutLayers,
    BestEffort,
    ColdStorage,
    Columns,
    ContextRemoved,
    Demo,
    EstimatedCalls,
    EstimatedSizes,
    ExplicitCache,
    Exported,
    FailedCalls,
    FingerprintsOnly,
    Fork,
    FormatDrift,
    GuessedPrompts,
    GuessedTurns,
    HashScope,
    InferredMarkers,
    InputMeaning,
    LowerBound,
    MissingCounts,
    MissingLayerFile,
    NoCacheCounts,
    NoHindsight,
    NoMarkers,
    NoPrompts,
    NoSessions,
    NoTimes,
    NotASetting,
    NotApplied,
    NotChecked,
    NotRecorded,
    OddDates,
    OldStrategy,
    OutsideWarmth,
    OverruledLayer,
    OwnPrices,
    PartlyApplied,
    PingsSkipped,
    PlacementSkipped,
    PossibleCopies,
    Profile,
    Refused,
    Sampled,
    SelectedByRole,
    Sharded,
    SkippedFiles,
    StatedCost,
    Tokenizer,
    TtlClamped,
    TtlDenied,
    TtlDiffers,
    TtlUnused,
    TtlUpgrade,
    UncertainPrice,
    UndecidedSharing,
    UnknownModel,
    UnlistedModel,
    UnmatchedRule,
    Unreadable,
}

impl WarningKind {
    /// Whether the warning stays true of an exported trace, and names no file.
    pub fn is_exported(self) -> bool {
        use WarningKind::*;
        matches!(
            self,
            AggregatedRows
                | Demo
                | EstimatedCalls
                | EstimatedSizes
                | ExplicitCache
                | InferredMarkers
                | NoTimes
                | NotRecorded
                | TtlDenied
        )
    }

    /// Whether it says that something never happened, which holds only if every shard says so.
    fn says_never(self) -> bool {
        use WarningKind::*;
        matches!(self, NoHindsight | TtlUnused | UnmatchedRule)
    }

    /// Whether its message is known to name no file, project or session.
    pub fn is_anonymous(self) -> bool {
        use WarningKind::*;
        matches!(
            self,
            BestEffort
                | Demo
                | EstimatedSizes
                | GuessedPrompts
                | InferredMarkers
                | LowerBound
                | NoCacheCounts
                | NoTimes
                | NotRecorded
                | OutsideWarmth
                | PingsSkipped
                | Profile
                | Sampled
                | Sharded
                | TtlDenied
                | TtlUpgrade
                | UndecidedSharing
                | UnknownModel
        )
    }
}
