//! How well the cache predicted each bill before it was looked at.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Selection;
use crate::calibrate;
use crate::error::Result;
use crate::merge::tally;
use crate::trace::{Name, Request, Trace};
use crate::units::{Money, Tokens, Usage};

/// A prediction is close within this share of the prompt.
const CLOSE: f64 = 0.01;

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    #[serde(flatten)]
    pub score: Score,
    /// Only the requests that were billed for a read.
    pub reading: Score,
    pub providers: BTreeMap<Name, Score>,
    pub requests: Vec<Prediction>,
}

tally! {
#[derive(Copy)]
pub struct Score {
    /// The requests for which a read was billed or predicted.
    pub compared: usize,
    pub exact: usize,
    pub close: usize,
    /// The requests for which none was. They earn no credit, since a provider that caches nothing
    /// would get them all right.
    pub unread: usize,
    /// What the prompts of the compared and the unread requests were billed. Output is left out,
    /// since no cache changes it.
    pub billed_usd: Money,
    pub predicted_usd: Money,
    /// The sum of each request's error, so that errors in the two directions do not cancel.
    pub absolute_error_usd: Money,
}
}

#[derive(Debug, Serialize)]
pub struct Prediction {
    pub id: Box<str>,
    pub billed_read: Option<Tokens>,
    pub predicted_read: Option<Tokens>,
    /// Whether it is among the compared or the unread requests.
    pub scored: bool,
}

pub fn validate(selection: &Selection<'_>) -> Result<Validation> {
    let predictions = calibrate::predictions(selection.replay())?;
    let mut validation = scores(selection, &predictions);
    let listed = selection.requests().map(|(id, request)| Prediction {
        id: request.id.clone(),
        billed_read: request.prompt_bill().map(|bill| bill.read),
        predicted_read: predictions[id].map(|usage| usage.read),
        scored: scored(request, predictions[id], selection.trace).is_some(),
    });
    validation.requests = listed.collect();
    Ok(validation)
}

/// The scores alone, without a line for each request.
pub(super) fn scores(selection: &Selection<'_>, predictions: &[Option<Usage>]) -> Validation {
    let mut validation = Validation::default();
    for (id, request) in selection.requests() {
        let Some((bill, predicted)) = scored(request, predictions[id], selection.trace) else {
            continue;
        };
        let rates = selection.rates(request).unwrap_or_default();
        let [billed_usd, predicted_usd] = [bill, predicted].map(|usage| {
            rates.cost(&Usage {
                output: Tokens::ZERO,
                ..usage
            })
        });
        let error = bill.read.distance(predicted.read);
        let add = |score: &mut Score| {
            if bill.read.is_zero() && predicted.read.is_zero() {
                score.unread += 1;
            } else {
                score.compared += 1;
                score.exact += usize::from(error.is_zero());
                score.close += usize::from(error.0 as f64 <= bill.prompt().0 as f64 * CLOSE);
            }
            score.billed_usd += billed_usd;
            score.predicted_usd += predicted_usd;
            score.absolute_error_usd += (predicted_usd - billed_usd).abs();
        };
        add(&mut validation.score);
        let provider = selection.trace.route(request).provider.clone();
        add(validation.providers.entry(provider).or_default());
        if !bill.read.is_zero() {
            add(&mut validation.reading);
        }
    }
    validation
}

/// A request's bill and its prediction. A transcript's prompts are guessed from earlier bills, and
/// the first of a thread has none to go by.
fn scored(request: &Request, predicted: Option<Usage>, trace: &Trace) -> Option<(Usage, Usage)> {
    if request.gap.is_none() && trace.is_transcript(request) {
        return None;
    }
    request.prompt_bill().zip(predicted)
}
