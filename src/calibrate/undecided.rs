//! Warnings of what the bills leave open about which calls share a prefix.

use crate::catalog::Catalog;
use crate::error::Result;
use crate::replay::Replay;

use crate::trace::{RequestId, Trace};
use crate::units::{Money, Tokens, Ttl, Usage};
use crate::warning::{Figure, Warning, WarningKind};

/// Calls of about one size that read nothing and belong to no conversation.
pub(super) struct Doubt {
    /// In time order.
    pub requests: Vec<RequestId>,
    /// The most that all of them could have in common.
    pub prefix: Tokens,
}

/// Says so if over a twentieth of `all` segments had many prefixes to choose from.
pub(super) fn guessed_heads(unclear: usize, all: usize) -> Option<Warning> {
    let calls = Figure::Calls(unclear);
    let message = format!(
        "{calls} that read nothing could begin with any of many system prompts, and only sizes hint at which. So \
         what a longer TTL or another cache would save is a guess, which can be wrong either way. To settle it, \
         give each tenant or prompt a `project` of its own"
    );
    (unclear * 20 > all)
        .then(|| Warning::new(WarningKind::GuessedPrompts, message).counting([calls]))
}

/// Gives the range of a saving. At best, each call that comes within the long TTL of the one before
/// it reads the whole prefix; at worst, none has anything to read.
pub(super) fn warn(trace: &mut Trace, doubts: &[Doubt], catalog: &Catalog) -> Result<()> {
    if doubts.is_empty() {
        return Ok(());
    }
    let targets = Replay::new(trace, catalog).targets()?;
    let mut most = Money::ZERO;
    for Doubt { requests, prefix } in doubts {
        for pair in requests.windows(2) {
            let request = &trace.requests[pair[1]];
            let target = &targets[request.route];
            let pause = request.start - trace.requests[pair[0]].start;
            if let Some((bill, rates)) = request.prompt_bill().zip(target.rates(request))
                && !request.is_guest()
                && pause <= target.rules.lifetime(Ttl::Long)
                && target.rules.caches(*prefix)
            {
                let hit = Usage {
                    read: *prefix,
                    uncached: bill.prompt() - *prefix,
                    output: bill.output,
                    ..Usage::default()
                };
                most += rates.cost(&bill) - rates.cost(&hit);
            }
        }
    }
    if most > Money::ZERO {
        let all = doubts.iter().flat_map(|doubt| &doubt.requests);
        let calls = Figure::Calls(all.filter(|&&id| !trace.requests[id].is_guest()).count());
        let message = format!(
            "nothing shows whether {calls} of like size share a prefix, so they are taken to share none. Better caching would \
             save between $0 and {most} on them. To find out, log a session id or the request bodies"
        );
        let warning = Warning::new(WarningKind::UndecidedSharing, message);
        trace
            .warnings
            .push(warning.counting([calls, Figure::Money(most)]));
    }
    Ok(())
}
