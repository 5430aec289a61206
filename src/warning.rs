//! Warnings: what a run skipped or assumed, and went on.

mod fold;

use serde::Serialize;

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
}

impl Warning {
    /// The message is kept to one line, since it may quote a log.
    pub(crate) fn new(kind: WarningKind, message: impl Into<String>) -> Warning {
        Warning {
            code: kind.into(),
            message: one_line(&message.into()),
            kind,
            skipped_lines: 0,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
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
    PlacementSkipped,
    PossibleCopies,
    Profile,
    Refused,
    SelectedByRole,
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

    /// Whether its message is known to name no file, project or session.
    pub fn is_anonymous(self) -> bool {
        use WarningKind::*;
        matches!(
            self,
            BestEffort
                | Demo
                | EstimatedSizes
                | InferredMarkers
                | LowerBound
                | NoCacheCounts
                | NoTimes
                | NotRecorded
                | OutsideWarmth
                | Profile
                | TtlDenied
                | TtlUpgrade
                | UndecidedSharing
                | UnknownModel
        )
    }
}
