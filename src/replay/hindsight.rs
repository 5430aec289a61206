//! The cheapest that any markers, TTLs and pings could have made a set of prompts.
//!
//! A stretch of tokens is sent by the prompts that share it. For its uses, the best mix of paying
//! plain, writing, reading and pinging is a short dynamic program; the slot limit and the minimum
//! length are ignored, so the sum over all stretches is a floor.
//!
//! Sorted prompts give the stretches as a tree. Going up it only adds uses, mostly earlier ones, so
//! the program runs backwards in time and is extended, not repeated: a session costs O(n).
//!
//! For example, prompts AB, AC and AB are sent at 0:00, 0:04 and 0:12, at Anthropic's usual
//! multiples of the input price. Stretch A has three uses: a 5m write, a read, one ping and a read
//! cost 1.25 + 0.1 + 0.1 + 0.1 = 1.55, less than a 1h write and two reads at 2.2. B has two uses,
//! twelve minutes apart: a write, two pings and a read cost 1.55, less than paying plain twice. C is
//! used once, so it is paid plain.

use super::{Row, Target};
use crate::price::Rates;
use crate::provider::{Upgrade, scaled};
use crate::trace::{Correction, Node, Prefix, Request, RequestId, Surprise, Trace};
use crate::units::{Duration, Rate, Time, Tokens, Ttl, Usage};

/// How a stretch is cached when a use finds it. It indexes the arrays of a [`Step`].
type State = usize;
const COLD: State = 0;
const SHORT: State = 1;
const LONG: State = 2;

/// For a model without a price, where the answer is still the fewest tokens recomputed.
const USUAL_RATES: [f64; 4] = [1.0, 0.1, 1.25, 2.0];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UseKind {
    /// An unlogged call renews it.
    Renewal,
    /// Something outside the logs has cached it.
    WarmedOutside,
    Request,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    at: Time,
    row: u32,
    kind: UseKind,
}

#[derive(Clone, Copy, Default)]
enum Action {
    #[default]
    Nothing,
    Plain,
    Read,
    Write(Ttl),
}

#[derive(Clone, Copy, Default)]
struct Decision {
    action: Action,
    pings: u32,
    next: u8,
}

/// A use, with the best choice for each state and the tokens that reach it in that state.
struct Step {
    used: Use,
    cost: [Rate; 3],
    decision: [Decision; 3],
    tokens: [Tokens; 3],
}

/// The uses of a stretch, latest first.
type Plan = Vec<Step>;

/// A stretch whose end is known, and whose uses are still being gathered.
#[derive(Default)]
struct OpenStretch {
    end: Tokens,
    plan: Plan,
    more: Vec<Use>,
}

struct Solver {
    /// For each row: its rates, and whether its short writes are billed as such.
    terms: Vec<(Rates, bool)>,
    ping: Rate,
    lifetimes: [Option<Duration>; 3],
    free_upgrade: bool,
    /// For each row: its own tokens, and those that pings after it read.
    bills: Vec<(Usage, Tokens)>,
}

pub(super) fn floor(
    trace: &Trace,
    targets: &[Target<'_>],
    members: &[RequestId],
    head_uses: &[(Time, RequestId)],
    rows: Vec<&mut Row>,
) {
    let requests: Vec<&Request> = members
        .iter()
        .map(|&index| &trace.requests[index])
        .collect();
    let target = |request: &Request| &targets[request.route];
    let Some(rules) = requests.first().map(|&first| &target(first).rules) else {
        return;
    };
    let [input, read, write_short, write_long] = USUAL_RATES.map(Rate::from_usd_per_million);
    let usual = Rates {
        input,
        read,
        write_short,
        write_long,
        output: input,
    };
    let terms: Vec<(Rates, bool)> = requests
        .iter()
        .map(|&request| {
            let target = target(request);
            let mut rates = target.rates(request).unwrap_or(usual);
            if !target.takes_long_ttl(request) {
                rates.write_long = Rate::NEVER;
            }
            (rates, target.bills_short_writes(request, trace))
        })
        .collect();
    let mut solver = Solver {
        ping: terms
            .iter()
            .map(|(rates, _)| rates.read)
            .min()
            .unwrap_or_default(),
        lifetimes: [None, Some(rules.lifetime(Ttl::Short)), rules.long],
        free_upgrade: rules.upgrade == Upgrade::Read,
        bills: vec![Default::default(); requests.len()],
        terms,
    };

    let mut uses = Vec::with_capacity(requests.len() + requests.len() / 8);
    for ((&request, &id), row) in requests.iter().zip(members).zip(0..) {
        let mut add = |prefix, at, kind| {
            uses.push((trace.chains.rank(prefix), prefix, Use { at, row, kind }))
        };
        add(request.prompt, request.start, UseKind::Request);
        if let Some(prefix) = warmed(id, trace)
            && target(request).keeps_warmth()
        {
            add(prefix, request.start, UseKind::WarmedOutside);
        }
        if let Some((at, parent)) = request.renewed.zip(trace.parent(request)) {
            add(parent.prompt, at, UseKind::Renewal);
        }
    }
    for &(at, id) in head_uses {
        let head = Prefix::in_head(trace.requests[id].prompt.head);
        let row = members.partition_point(|&member| member < id) as u32;
        let kind = UseKind::WarmedOutside;
        uses.push((trace.chains.rank(head), head, Use { at, row, kind }));
    }
    uses.sort_unstable_by_key(|&(rank, _, used)| (rank, used));
    let scale = |used: Use| target(requests[used.row as usize]).scale;
    let shared = |pair: &[(_, Prefix, Use)]| {
        let tokens = trace
            .chains
            .tokens(trace.chains.common(pair[0].1, pair[1].1));
        scaled(tokens, scale(pair[0].2)).min(scaled(tokens, scale(pair[1].2)))
    };
    let with_next = uses.windows(2).map(shared).chain([Tokens::ZERO]);
    let lengths = uses
        .iter()
        .map(|&(_, prefix, used)| (used, scaled(trace.chains.tokens(prefix), scale(used))));
    solver.walk(lengths.zip(with_next));

    let ping = Rates {
        read: solver.ping,
        ..usual
    };
    for ((request, (usage, pinged)), row) in requests.into_iter().zip(solver.bills).zip(rows) {
        let target = target(request);
        let usage = Usage {
            uncached: target.size(request) - usage.cached(),
            ..usage
        } + target.fixed(request);
        *row = Row::new(usage, target.rates(request));
        if !pinged.is_zero() {
            row.add_overhead(
                Usage {
                    read: pinged,
                    ..Usage::default()
                },
                target.price.map(|_| ping),
            );
        }
    }
}

/// The shortest prefix that holds all that a request read thanks to something outside the logs.
fn warmed(id: RequestId, trace: &Trace) -> Option<Prefix> {
    let Correction { read, reason } = trace.calibration.correction(id)?;
    if matches!(reason, Surprise::Missed { .. }) {
        return None;
    }
    let chains = &trace.chains;
    let Prefix { head, history } = trace.requests[id].prompt;
    let reaching = |node: Node, before: Tokens| {
        chains.longest(node, |node| {
            before + chains.length(chains.parent(node)) < read
        })
    };
    Some(Prefix {
        head: reaching(head, Tokens::ZERO),
        history: reaching(history, chains.length(head)),
    })
}

impl Solver {
    /// Takes the uses in sorted order, each with its length and what it shares with the next.
    fn walk(&mut self, uses: impl Iterator<Item = ((Use, Tokens), Tokens)>) {
        let mut stack: Vec<OpenStretch> = Vec::new();
        for ((used, length), shared) in uses {
            match stack.last_mut() {
                Some(open) if open.end >= length => open.more.push(used),
                _ => stack.push(OpenStretch {
                    end: length,
                    plan: Plan::new(),
                    more: vec![used],
                }),
            }
            while let Some(OpenStretch {
                end,
                mut plan,
                more,
            }) = stack.pop_if(|open| open.end > shared)
            {
                self.extend(&mut plan, more);
                let start = stack.last().map_or(shared, |outer| outer.end.max(shared));
                if let Some(first) = plan.last_mut() {
                    first.tokens[COLD] += end - start;
                }
                if stack.last().is_none_or(|outer| outer.end < start) {
                    stack.push(OpenStretch {
                        end: start,
                        ..OpenStretch::default()
                    });
                }
                if let Some(outer) = stack.last_mut() {
                    if outer.plan.len() < plan.len() {
                        std::mem::swap(&mut outer.plan, &mut plan);
                    }
                    outer
                        .more
                        .extend(std::iter::from_fn(|| self.pop(&mut plan)));
                }
            }
        }
        for mut open in stack {
            while self.pop(&mut open.plan).is_some() {}
        }
    }

    /// Adds uses to a plan. Only the steps before the latest of them need working out again.
    fn extend(&mut self, plan: &mut Plan, mut more: Vec<Use>) {
        let latest = more.iter().max().copied();
        while plan.last().is_some_and(|step| Some(step.used) < latest) {
            more.extend(self.pop(plan));
        }
        more.sort();
        for used in more.into_iter().rev() {
            plan.push(self.step(used, plan.last()));
        }
    }

    fn step(&self, used: Use, next: Option<&Step>) -> Step {
        // The cheapest way on from each state in which this use can leave the stretch.
        let onward = [COLD, SHORT, LONG].map(|state| {
            let Some(next) = next else {
                return (Rate::ZERO, Decision::default());
            };
            let lapse = (next.cost[COLD], Decision::default());
            let Some(lifetime) = self.lifetimes[state] else {
                return lapse;
            };
            let pings =
                (next.used.at - used.at).millis().saturating_sub(1) / lifetime.millis().max(1);
            let kept = self.ping.times(pings as f64) + next.cost[state];
            let pings = u32::try_from(pings).unwrap_or(u32::MAX);
            if kept < lapse.0 {
                (
                    kept,
                    Decision {
                        pings,
                        next: state as u8,
                        ..Decision::default()
                    },
                )
            } else {
                lapse
            }
        });
        let (rates, bills_short) = self.terms[used.row as usize];
        let option = |action, rate: Rate, state: State| {
            (
                rate + onward[state].0,
                Decision {
                    action,
                    ..onward[state].1
                },
            )
        };
        let cheaper = |a: (Rate, Decision), b: (Rate, Decision)| if b.0 < a.0 { b } else { a };
        let short = if bills_short {
            (Action::Write(Ttl::Short), rates.write_short)
        } else {
            (Action::Plain, rates.input)
        };

        let afresh = cheaper(
            cheaper(
                option(Action::Plain, rates.input, COLD),
                option(short.0, short.1, SHORT),
            ),
            option(Action::Write(Ttl::Long), rates.write_long, LONG),
        );
        let free = |state| option(Action::Nothing, Rate::ZERO, state);
        let read = |state| option(Action::Read, rates.read, state);
        let best = [COLD, SHORT, LONG].map(|state| match used.kind {
            UseKind::Renewal => free(state),
            UseKind::WarmedOutside => cheaper(free(SHORT), free(LONG)),
            UseKind::Request if state == COLD => afresh,
            UseKind::Request => cheaper(
                cheaper(
                    read(state),
                    read(if self.free_upgrade { LONG } else { state }),
                ),
                afresh,
            ),
        });
        Step {
            used,
            cost: best.map(|(cost, _)| cost),
            decision: best.map(|(_, decision)| decision),
            tokens: Default::default(),
        }
    }

    /// Takes the earliest step off a plan, bills the tokens that reached it and passes them on.
    fn pop(&mut self, plan: &mut Plan) -> Option<Use> {
        let step = plan.pop()?;
        let (usage, pinged) = &mut self.bills[step.used.row as usize];
        for (tokens, decision) in step.tokens.into_iter().zip(step.decision) {
            match decision.action {
                Action::Nothing | Action::Plain => {}
                Action::Read => usage.read += tokens,
                Action::Write(Ttl::Short) => usage.write_short += tokens,
                Action::Write(Ttl::Long) => usage.write_long += tokens,
            }
            *pinged += Tokens(tokens.0.saturating_mul(decision.pings.into()));
            if let Some(next) = plan.last_mut() {
                next.tokens[usize::from(decision.next)] += tokens;
            }
        }
        Some(step.used)
    }
}
