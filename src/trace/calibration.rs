//! What the bills reveal beyond the logs' facts. The `calibrate` stage works it out.

use foldhash::{HashMap, HashSet};

use super::{BlockId, RequestId};
use crate::units::{Duration, Tokens, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct Calibration {
    /// By request. It is empty until the trace has been calibrated.
    pub corrections: Vec<Option<Correction>>,
    /// By request, its prompt's bill as the cache predicted it before the true bill was looked at.
    pub predictions: std::sync::Arc<[Option<Usage>]>,
    /// The sizes that blocks had before any bill's cache counts were used, for blind predictions.
    pub blind_sizes: HashMap<BlockId, Tokens>,
    /// The requests, in order, that asked for the long TTL and were billed for the short one.
    pub denied_long_ttl: Vec<RequestId>,
    /// The routes whose model no provider lists, so that their provider is a stand-in.
    pub unlisted: Vec<super::RouteId>,
    /// The blocks whose sizes the logs state. Bills size the other blocks around them.
    pub declared_sizes: HashSet<BlockId>,
    /// Whether a profile replaced the recorded system prompts, so that no bill fits its prompt.
    pub profiled: bool,
}

impl Calibration {
    pub fn correction(&self, request: RequestId) -> Option<Correction> {
        *self.corrections.get(request.index())?
    }
}

/// Where a bill differs from a replay of the recorded settings, for a reason that is not in the
/// logs. What-ifs assume that the same would have happened to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Correction {
    /// What the bill read.
    pub read: Tokens,
    pub reason: Surprise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Surprise {
    /// The provider missed a live prefix of `expected` tokens.
    Missed { expected: Tokens },
    /// Something outside the logs had cached a prefix that sessions share.
    WarmedOutside,
    /// An unlogged call had cached more of a live history than the `expected` tokens.
    Extended { expected: Tokens },
    /// The provider had kept a history for longer than the `lifetime` that it promises.
    Outlived { lifetime: Duration },
}
