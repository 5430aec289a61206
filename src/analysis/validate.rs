//! How often a read was predicted before its bill was looked at.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Selection;
use crate::trace::Name;
use crate::units::Tokens;

/// A prediction is close within this share of the prompt.
const CLOSE: f64 = 0.01;

#[derive(Debug, Serialize)]
pub struct Validation {
    #[serde(flatten)]
    pub score: Score,
    /// Only the requests that read something, since predicting nothing for a dead cache is easy.
    pub reading: Score,
    pub providers: BTreeMap<Name, Score>,
    pub requests: Vec<Prediction>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    pub compared: usize,
    pub exact: usize,
    pub close: usize,
}

#[derive(Debug, Serialize)]
pub struct Prediction {
    pub id: Box<str>,
    pub billed_read: Option<Tokens>,
    pub predicted_read: Option<Tokens>,
    /// False for the first of a thread, and without a bill.
    pub scored: bool,
}

impl Score {
    fn add(&mut self, error: Tokens, prompt: Tokens) {
        self.compared += 1;
        self.exact += usize::from(error.is_zero());
        self.close += usize::from(error.0 as f64 <= prompt.0 as f64 * CLOSE);
    }
}

pub fn validate(selection: &Selection<'_>) -> Validation {
    let previous = selection.trace.previous();
    let (mut score, mut reading) = (Score::default(), Score::default());
    let mut providers: BTreeMap<Name, Score> = BTreeMap::new();
    let mut requests = Vec::with_capacity(selection.indices.len());
    for (index, request) in selection.requests() {
        let billed_read = request.prompt_bill().map(|bill| bill.read);
        let pair = billed_read.zip(request.predicted).filter(|_| previous[index].is_some());
        if let Some((billed, predicted)) = pair {
            let provider =
                providers.entry(selection.trace.route(request).provider.clone()).or_default();
            for score in [&mut score, provider]
                .into_iter()
                .chain((!billed.is_zero()).then_some(&mut reading))
            {
                score.add(billed.distance(predicted), request.size);
            }
        }
        requests.push(Prediction {
            id: request.id.clone(),
            billed_read,
            predicted_read: request.predicted,
            scored: pair.is_some(),
        });
    }
    Validation { score, reading, providers, requests }
}
