//! The programs that send requests, and what each lets its user set. The facts are in `clients.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::trace::{Evidence, Thread};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Clients {
    application: Client,
    unknown: Client,
    agent: Vec<Client>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Client {
    #[serde(default)]
    names: Vec<String>,
    pub title: String,
    /// How its system prompts begin.
    #[serde(default)]
    prompts: Vec<String>,
    /// Whether its user builds the requests, and so can place markers, move layers and ping.
    #[serde(default)]
    pub writes_requests: bool,
    pub own_keep_alive: Option<String>,
    ttl: Option<TtlSetting>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TtlSetting {
    /// `None` is any provider.
    providers: Option<Vec<String>>,
    /// It holds for all requests, or for main threads where there is one for `subagents`.
    pub set: String,
    pub subagents: Option<String>,
    pub place: String,
}

static CLIENTS: LazyLock<Clients> = LazyLock::new(|| {
    toml::from_str(include_str!("clients.toml")).expect("the built-in clients are valid")
});

impl Client {
    /// The agent whose system prompt begins with this line.
    pub fn with_prompt(line: &str) -> Option<&'static Client> {
        let opens = |agent: &&Client| agent.prompts.iter().any(|it| line.starts_with(it));
        CLIENTS.agent.iter().find(opens)
    }

    pub fn of(thread: &Thread) -> &'static Client {
        let is_named = |agent: &&Client| agent.names.iter().any(|name| **name == *thread.client);
        CLIENTS
            .agent
            .iter()
            .find(is_named)
            .unwrap_or(match thread.evidence {
                Evidence::Content => &CLIENTS.application,
                Evidence::Structure | Evidence::Usage => &CLIENTS.unknown,
            })
    }

    /// Whether it is a finished agent, whose user has settings and habits but writes no prompts.
    pub fn is_agent(&self) -> bool {
        !self.names.is_empty()
    }

    /// The setting that chooses the TTL of requests to `provider`, if the client has one.
    pub fn ttl_setting(&self, provider: &str) -> Option<&TtlSetting> {
        let reaches = |names: &Vec<String>| names.iter().any(|name| name == provider);
        self.ttl
            .as_ref()
            .filter(|setting| setting.providers.as_ref().is_none_or(reaches))
    }
}
