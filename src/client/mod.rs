//! The programs that send requests, and what each lets its user set. The facts are in `clients.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::trace::{Evidence, Thread};
use crate::units::Tokens;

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
    /// How the system prompts of its calls beside a conversation begin, such as one for a title.
    #[serde(default)]
    side_prompts: Vec<String>,
    /// Whether its user builds the requests, and so can place markers, move layers and ping.
    #[serde(default)]
    pub writes_requests: bool,
    pub own_keep_alive: Option<String>,
    /// How its user gets the prompts of later calls, as advice on a miss that counts cannot explain.
    pub log_bodies: Option<String>,
    ttl: Option<TtlSetting>,
    #[serde(default)]
    pub compaction: Compaction,
}

/// How a client compacts a history.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Compaction {
    /// Whether the summary call continues the session's prompt, and so reads its cache.
    pub forks: bool,
    /// The newest history that it keeps beside the summary.
    pub keeps: Tokens,
    pub limit: Option<LimitSetting>,
    /// How its user gets a compaction at once, as the start of a sentence.
    pub by_hand: Option<String>,
}

/// The setting for the size of prompt at which a client compacts.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitSetting {
    set: String,
    pub place: String,
    /// The client compacts this far below the value that is set.
    #[serde(default)]
    margin: Tokens,
    /// The lowest and highest value that are known to work.
    range: Option<[Tokens; 2]>,
    pub why_not_lower: Option<String>,
    pub caveat: Option<String>,
}

impl LimitSetting {
    /// Whether the setting counts back from the end of the model's context window.
    pub fn needs_window(&self) -> bool {
        self.set.contains("{reserve}")
    }

    /// What to set so that the client compacts a prompt of `over` tokens, if it can be made to.
    pub fn for_limit(&self, over: Tokens, window: Option<Tokens>) -> Option<String> {
        let value = over + self.margin;
        let is_in_range = |[lowest, highest]: [Tokens; 2]| (lowest..=highest).contains(&value);
        if !self.range.is_none_or(is_in_range) {
            return None;
        }
        if !self.needs_window() {
            return Some(self.set.replace("{limit}", &value.0.to_string()));
        }
        let reserve = window? - value;
        (!reserve.is_zero()).then(|| self.set.replace("{reserve}", &reserve.0.to_string()))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TtlSetting {
    /// `None` is any provider.
    providers: Option<Vec<String>>,
    /// It holds for all requests, or for main threads where there is one for `subagents`.
    pub set: String,
    pub subagents: Option<String>,
    /// Whether subagents keep the short TTL whatever is set.
    #[serde(default)]
    pub main_only: bool,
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

    /// Every opening of a system prompt by which an agent is known.
    pub fn openings() -> impl Iterator<Item = &'static str> {
        let agents = CLIENTS.agent.iter();
        let all = agents.flat_map(|agent| agent.prompts.iter().chain(&agent.side_prompts));
        all.map(String::as_str)
    }

    /// Whether one of its calls beside a conversation has a system prompt that begins with this line.
    pub fn has_side_prompt(&self, line: &str) -> bool {
        self.side_prompts.iter().any(|it| line.starts_with(it))
    }

    /// An agent's name in the exported ledger.
    pub fn name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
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
