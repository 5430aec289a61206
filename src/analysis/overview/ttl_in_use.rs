//! Which TTL each client asks for now, and how long its requests lie apart.

use serde::Serialize;

use crate::analysis::Selection;
use crate::analysis::gaps::{Gaps, gaps};
use crate::analysis::ttl::{Asked, ClientAdvice};
use crate::trace::{Agent, Name};

#[derive(Debug, Serialize)]
pub struct TtlInUse {
    pub client: Option<Name>,
    pub agents: Vec<AgentTtl>,
}

#[derive(Debug, Serialize)]
pub struct AgentTtl {
    pub agent: Agent,
    pub requests: usize,
    pub now: Asked,
    pub gaps: Gaps,
}

impl TtlInUse {
    pub(super) fn of(client: &ClientAdvice, selection: &Selection<'_>) -> TtlInUse {
        let own = selection.of(client.indices.clone());
        let of_agent = |agent| {
            let requests = own.only(|request| own.trace.thread(request).agent == agent);
            AgentTtl {
                agent,
                requests: requests.indices.len(),
                now: Asked::recently(&requests),
                gaps: gaps(&requests),
            }
        };
        let agents: Vec<AgentTtl> = own.agents().into_iter().map(of_agent).collect();
        TtlInUse {
            client: client.client.clone(),
            agents,
        }
    }
}
