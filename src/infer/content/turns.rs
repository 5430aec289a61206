//! Telling a person's turn from a tool loop, in a log that leaves the messages out.
//!
//! The log may say so, or show that the reply before asked for a tool. Where it does neither, a call
//! is a turn if its session had been quiet for a while, or if a layer changed that otherwise changes
//! only after such a pause, as retrieved documents do.

use foldhash::HashMap;

use crate::read::{Body, ContentStore, List};
use crate::text::plural;
use crate::trace::{Name, RequestId, Trace};
use crate::units::{Duration, Time};
use crate::warning::{Warning, WarningKind};

/// A person seldom reads a reply and answers it sooner, and a tool seldom takes longer.
const PAUSE: Duration = Duration::from_secs(15);

/// A call of which the log does not say what set it off.
struct Step {
    request: usize,
    follows_pause: bool,
    changed_layers: Vec<Name>,
}

pub(super) fn find(trace: &mut Trace, bodies: &[(usize, Box<Body>)], store: &ContentStore) {
    if bodies.iter().all(|(_, body)| body.messages.is_some()) {
        return;
    }
    let body_of: HashMap<usize, &Body> = bodies.iter().map(|(it, body)| (*it, &**body)).collect();
    // A main agent that waits for its subagents is in a tool loop, so all threads of a session count.
    let mut busy_until: HashMap<Name, Time> = HashMap::default();
    let mut steps = Vec::new();
    for &(index, ref body) in bodies {
        let request = &trace.requests[index];
        let session = trace.thread(request).session.clone();
        let busy = busy_until.entry(session).or_insert(request.start);
        let follows_pause = request.start - *busy >= PAUSE;
        *busy = request.end.max(*busy);
        if body.messages.is_some() {
            continue;
        }
        let parent = request.parent.map(RequestId::index);
        let parent = parent.and_then(|parent| body_of.get(&parent));
        let by_reply = parent.and_then(|it| it.asks_for_tool).map(|asks| !asks);
        match (body.is_turn.or(by_reply), parent) {
            (Some(is_turn), _) => trace.requests[index].turn = is_turn,
            (None, Some(parent)) => steps.push(Step {
                request: index,
                follows_pause,
                changed_layers: changed_layers(parent.system, body.system, store),
            }),
            (None, None) => {}
        }
    }
    // Without any pause the times say nothing, and may be made up.
    if steps.iter().any(|step| step.follows_pause) {
        guess(&steps, trace);
    }
}

fn guess(steps: &[Step], trace: &mut Trace) {
    // For each layer, these are its changes without a pause before them, and with one.
    let mut changes: HashMap<&Name, [usize; 2]> = HashMap::default();
    for step in steps {
        for name in &step.changed_layers {
            changes.entry(name).or_default()[usize::from(step.follows_pause)] += 1;
        }
    }
    let comes_with_turns = |name: &Name| changes[name][1] >= 3 * changes[name][0];
    let mut loops = 0;
    for step in steps {
        let is_turn = step.follows_pause || step.changed_layers.iter().any(comes_with_turns);
        trace.requests[step.request].turn = is_turn;
        loops += usize::from(!is_turn);
    }
    if loops > 0 {
        let message = format!(
            "the log has no messages, so {} that came within {PAUSE} of the one before count as steps of a tool loop. Log `turn` or the response's `stop_reason` to be exact",
            plural(loops, "call")
        );
        let warning = Warning::new(WarningKind::GuessedTurns, message);
        trace.warnings.push(warning);
    }
}

/// The named layers of `new` that `old` does not have in the same form.
fn changed_layers(old: List, new: List, store: &ContentStore) -> Vec<Name> {
    if old == new {
        return Vec::new();
    }
    let old = store.parts(old);
    let is_new = |digest| old.iter().all(|it| it.fragment.content.digest != digest);
    let parts = store.parts(new);
    let contents = parts.iter().map(|part| &part.fragment.content);
    contents
        .filter(|content| content.label.is_some() && is_new(content.digest))
        .filter_map(|content| content.label.clone())
        .collect()
}
