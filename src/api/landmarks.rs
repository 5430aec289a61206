//! Making the files of `optimize` and `layers` enough for a planner.

use crate::analysis::Selection;
use crate::analysis::optimize::{Optimum, Planning};
use crate::error::Result;
use crate::infer::landmarks_of;
use crate::strategy::{StrategyFile, unsendable};

/// The tables that end a layer file.
pub(super) fn for_layer_file(selection: &Selection<'_>) -> String {
    let surveyed = landmarks_of(selection.trace, &selection.indices);
    surveyed.landmarks.to_string()
}

/// Ends each strategy with the landmarks that it needs, and notes how much of the winner a planner
/// can carry out.
pub(super) fn add_to(optimum: &mut Optimum, selection: &Selection<'_>) -> Result<()> {
    let surveyed = landmarks_of(selection.trace, &selection.indices);
    let complete = |text: &mut String| -> Result<StrategyFile> {
        let file: StrategyFile = text.parse()?;
        let mut landmarks = surveyed.landmarks.clone();
        landmarks.prompt.retain(|_| file.needs_landmarks());
        landmarks.scaffold.retain(|_| file.marks_scaffolds());
        *text += &landmarks.to_string();
        Ok(file)
    };
    for best in &mut optimum.frontier {
        complete(&mut best.strategy)?;
    }
    let winner = complete(&mut optimum.strategy)?;
    let trace = selection.trace;
    let has_bodies = selection.requests().any(|(_, it)| !trace.hides_layers(it));
    optimum.planning = (has_bodies && !optimum.changes.is_empty()).then(|| Planning {
        left_out: unsendable(&winner, Some(&winner)),
        tried: surveyed.tried,
        found: if winner.needs_landmarks() {
            surveyed.found
        } else {
            surveyed.tried
        },
    });
    Ok(())
}
