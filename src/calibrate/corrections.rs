//! Keeping what the bills show and a replay cannot, so that every what-if starts from the bill.

use crate::catalog::Catalog;
use crate::error::Result;
use crate::provider::{Miss, Rules};
use crate::replay::{Replay, Row};

use crate::trace::{Correction, Evidence, Request, Surprise, Trace};
use crate::units::Tokens;
use crate::warning::{Figure, Warning, WarningKind};

/// The sizes of a logged prompt's blocks are estimates, so a read that is off by up to this share of
/// the prompt is no surprise.
const SIZE_ERROR: f64 = 0.02;

pub(super) fn find(trace: &mut Trace, catalog: &Catalog) -> Result<()> {
    if trace
        .requests
        .iter()
        .all(|request| request.prompt_bill().is_none())
    {
        return Ok(());
    }
    let replay = Replay {
        explains: true,
        ..Replay::new(trace, catalog)
    };
    let targets = replay.targets()?;
    let ledger = replay.run()?;
    let mut warm_requests = 0;
    let mut warm_tokens = Tokens::ZERO;
    let corrections = trace
        .requests
        .iter()
        .zip(&ledger.rows)
        .map(|(request, row)| {
            let read = request.prompt_bill()?.read;
            let target = &targets[request.route];
            let expected = (row.usage - target.fixed(request)).read;
            let reason = surprise(request, read, expected, row, &target.rules, trace)?;
            if read > expected && !request.explicit_cache && !request.is_guest() {
                warm_requests += 1;
                warm_tokens += read - expected;
            }
            Some(Correction { read, reason })
        });
    trace.calibration.corrections = corrections.collect();
    if warm_requests > 0 {
        let figures @ [requests, tokens] =
            [Figure::Requests(warm_requests), Figure::Tokens(warm_tokens)];
        let message = format!(
            "{requests} read {tokens} that no logged call had left warm; what-ifs assume the same help from outside the logs"
        );
        trace
            .warnings
            .push(Warning::new(WarningKind::OutsideWarmth, message).counting(figures));
    }
    Ok(())
}

/// Why a request's bill `read` something else than its replay `expected`.
fn surprise(
    request: &Request,
    read: Tokens,
    expected: Tokens,
    row: &Row,
    rules: &Rules,
    trace: &Trace,
) -> Option<Surprise> {
    if request.explicit_cache {
        let missed = Surprise::Missed {
            expected: request.size,
        };
        return Some(if read < expected {
            missed
        } else {
            Surprise::WarmedOutside
        });
    }
    // Where prompts are logged, a what-if that changes them could not keep the provider's misses, and
    // would be credited with them. So only reads beyond the replay's are kept there.
    let is_explained = match trace.thread(request).evidence {
        Evidence::Usage => read == expected,
        Evidence::Content => read <= expected + request.size.times(SIZE_ERROR),
        Evidence::Structure => true,
    };
    let head = trace.chains.length(request.prompt.head);
    Some(match trace.parent(request) {
        _ if is_explained => return None,
        _ if read < expected => Surprise::Missed { expected },
        _ if read <= head => Surprise::WarmedOutside,
        Some(parent) if expected <= head && row.miss == Some(Miss::Expired) => Surprise::Outlived {
            lifetime: rules.lifetime(parent.markers.ttl()),
        },
        _ => Surprise::Extended { expected },
    })
}
