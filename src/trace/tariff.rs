//! The service tier and region of a request, which multiply its list price.

use std::ops::{BitOr, Not};

use serde::{Deserialize, Serialize};

/// What multiplies a request's list price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tariff {
    /// Whether it went in a batch, or to the flex tier, which costs the same.
    pub batch: bool,
    pub fast: bool,
    pub regional: bool,
    /// Whether the fast tier is OpenAI's ultrafast one. It means nothing without `fast`.
    #[serde(skip_serializing_if = "Not::not")]
    pub ultrafast: bool,
    /// Whether a sum says that its calls were over the long-context threshold, which the size of a
    /// single request shows by itself.
    #[serde(skip_serializing_if = "Not::not")]
    pub long_context: bool,
}

impl Tariff {
    /// The tariff of a service tier, as OpenAI and Google name them.
    pub fn of_tier(tier: &str) -> Tariff {
        let tier = tier.to_lowercase();
        let tier = tier.trim_start_matches("on_demand_");
        Tariff {
            batch: matches!(tier, "batch" | "flex"),
            fast: matches!(tier, "fast" | "priority" | "ultrafast"),
            ultrafast: tier == "ultrafast",
            ..Tariff::default()
        }
    }

    /// The tier that a ledger names. The plain fast tier has a column of its own there.
    #[cfg(feature = "polars")]
    pub fn service_tier(self) -> Option<&'static str> {
        if self.fast && self.ultrafast {
            Some("ultrafast")
        } else {
            self.batch.then_some("batch")
        }
    }
}

/// All that either of two tariffs says.
impl BitOr for Tariff {
    type Output = Tariff;
    fn bitor(self, other: Tariff) -> Tariff {
        Tariff {
            batch: self.batch || other.batch,
            fast: self.fast || other.fast,
            regional: self.regional || other.regional,
            long_context: self.long_context || other.long_context,
            ultrafast: [self, other]
                .iter()
                .any(|tariff| tariff.fast && tariff.ultrafast),
        }
    }
}
