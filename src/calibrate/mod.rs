//! Using the bills as evidence. This stage stands above `replay`, since it asks the caches what
//! they would have done, and compares that with what was billed.
//!
//! | Step | Works out |
//! |---|---|
//! | [`hosts`] | Whether the hosts of a provider have caches of their own |
//! | [`markers`] | The TTLs that the provider got, and the markers that a logger left out |
//! | [`layer_markers`] | The markers between the layers of a layered log |
//! | [`sizes`] | The size of each block, where the logs hold prompts |
//! | [`stand_ins`] | The cache of a model that no provider lists |
//! | [`blind`] | Each read of a transcript, before its bill is looked at |
//! | [`transcripts`] | The prompts that a transcript's bills imply |
//! | [`corrections`] | What a replay of all that still gets wrong |

mod blind;
mod corrections;
mod heads;
mod hosts;
mod layer_markers;
mod lineage;
mod markers;
mod observed;
mod sizes;
mod stand_ins;
mod timeline;
mod transcripts;
mod undecided;

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::replay::{Replay, Scope};
use crate::trace::{RequestId, Trace};
use crate::units::Usage;
use crate::warning::WarningKind;

/// Completes a trace that holds only what its logs say. The sizes of the prompts of the `bodies`
/// are still estimates from their text.
pub(crate) fn calibrate(trace: &mut Trace, bodies: &[RequestId], catalog: &Catalog) -> Result<()> {
    hosts::keep_if_apart(trace, catalog);
    markers::adopt_billed_ttls(trace, catalog);
    sizes::fit(trace, bodies, catalog)?;
    stand_ins::fit(trace, catalog)?;
    let bills = observed::bills(trace, catalog);
    let replay = Replay::new(trace, catalog);
    let (mut predictions, was_alive) = blind::predict(replay, &bills)?;
    sizes::predict(replay, &mut predictions)?;
    trace.calibration.predictions = predictions.into();
    let doubts = transcripts::build_prompts(trace, &bills, &was_alive);
    undecided::warn(trace, &doubts, catalog)?;
    drop(bills);
    corrections::find(trace, catalog)
}

/// Finds the corrections of a calibrated trace anew, once it has lost requests or gained warmth, so
/// that its replay gives the bills again.
pub(crate) fn correct_again(trace: &mut Trace, catalog: &Catalog) -> Result<()> {
    if trace.calibration.profiled {
        return Ok(());
    }
    trace.calibration.corrections = Default::default();
    trace
        .warnings
        .retain(|it| it.kind != WarningKind::OutsideWarmth);
    corrections::find(trace, catalog)
}

/// For each request, the bill of its prompt as the cache predicts it from earlier bills alone.
pub(crate) fn predictions(replay: Replay<'_>) -> Result<Arc<[Option<Usage>]>> {
    let calibration = &replay.trace.calibration;
    // Calibrating has made them for the usual scope. A profile leaves no prompts to make others from.
    if replay.scope == Scope::Workspace || calibration.profiled {
        return Ok(calibration.predictions.clone());
    }
    Ok(predict(replay)?.into())
}

fn predict(replay: Replay<'_>) -> Result<Vec<Option<Usage>>> {
    let bills = observed::bills(replay.trace, replay.catalog);
    let (mut predictions, _) = blind::predict(replay, &bills)?;
    sizes::predict(replay, &mut predictions)?;
    Ok(predictions)
}
