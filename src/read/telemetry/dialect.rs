//! The producers of telemetry, and their names for each fact. The facts are in `dialects.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use serde::Deserialize;

use super::losses::Loss;

/// Something that an attribute can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fact {
    Trace,
    Span,
    Parent,
    Kind,
    Status,
    /// Any value means that the call failed.
    Error,
    /// How many attributes were dropped.
    Dropped,
    /// Whether a gateway answered from its own store of responses.
    OwnCacheHit,

    Start,
    End,
    DurationMillis,
    FirstToken,
    FirstTokenSeconds,
    FirstTokenMillis,

    Session,
    /// The thread within the session.
    Thread,
    /// An id that changes with each message from a person.
    Turn,
    User,
    Project,
    Model,
    AnsweringModel,
    Provider,
    Url,
    Version,
    Effort,
    ResponseId,
    RequestId,
    /// Ids that only tie the parts of a call together.
    OtherIds,

    /// A usage object as a provider or LangChain writes it.
    Usage,
    LangfuseUsage,
    Uncached,
    /// An input count whose meaning depends on the producer.
    Input,
    Read,
    Write,
    WriteShort,
    WriteLong,
    Output,
    CompactionInput,
    CompactionOutput,
    /// The TTL that the client asked for.
    Ttl,
    Tier,
    Speed,
    Cost,

    Prompt,
    /// A list of messages that ends with the reply.
    MessagesAndReply,
    System,
    Tools,
    TopMarker,
    /// The one message of an event.
    Message,
    /// Whether the producer cut the prompt.
    Cut,
}

/// What a span or an event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Call,
    CallIfCounted,
    /// An attempt at the call that its session logs next.
    StartOfCall,
    /// The request of the call that has one of its ids.
    RequestBody,
    /// A message in the prompt of its span.
    Message,
    /// Any counts that it has are a sum of calls, or of something other than a chat.
    NoCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MissingCount {
    Zero,
    Unknown,
}

type Names = BTreeMap<Fact, Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dialects {
    cut_notices: Vec<String>,
    names: Names,
    kinds: BTreeMap<Role, Vec<String>>,
    hosts: BTreeMap<String, String>,
    to_record: BTreeMap<Loss, String>,
    producer: Vec<Producer>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Producer {
    scopes: Vec<String>,
    pub title: String,
    /// Its name as a client, if it is a finished agent and no part of somebody's application.
    pub agent: Option<String>,
    /// Whether it is known to count the cached tokens in `input`.
    pub is_inclusive: bool,
    /// The providers at which it does not.
    pub input_is_uncached_at: Vec<String>,
    pub missing_count: Option<MissingCount>,
    /// Whether writes that it does not call long are known to be short.
    pub keeps_split: bool,
    /// Whether its lists of messages and tools keep every marker, as a whole body does.
    pub keeps_markers: bool,
    pub drops_tools: bool,
    /// The names of the spans whose spelled-out lists are not the whole prompt.
    pub partial_lists: Vec<String>,
    /// How the names of its main threads begin.
    pub main_threads: Vec<String>,
    /// Attributes that do not mean here what they mean elsewhere.
    ignores: Vec<String>,
    names: Names,
    to_record: BTreeMap<Loss, String>,

    /// Its place in the file.
    #[serde(skip)]
    pub rank: usize,
    /// What each attribute can say.
    #[serde(skip)]
    pub meanings: HashMap<String, Vec<Meaning>>,
    /// The lists that are spelled out, which no one attribute holds.
    #[serde(skip)]
    pub lists: Vec<(Fact, String)>,
}

#[derive(Debug)]
pub(super) struct Meaning {
    pub fact: Fact,
    /// The place of its name among those of the fact.
    pub rank: usize,
    /// The keys and indices that lead to the fact inside the attribute's JSON.
    pub path: Vec<String>,
}

static DIALECTS: LazyLock<Dialects> = LazyLock::new(|| {
    let mut dialects: Dialects =
        toml::from_str(include_str!("dialects.toml")).expect("the built-in dialects are valid");
    for (rank, producer) in dialects.producer.iter_mut().enumerate() {
        producer.rank = rank;
        producer.index(&dialects.names);
    }
    dialects
});

impl Producer {
    /// The producer of an instrumentation scope. The last in the file takes any.
    pub fn of(scope: &str) -> &'static Producer {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => scope.starts_with(prefix),
            None => scope == pattern,
        };
        let mut producers = DIALECTS.producer.iter();
        producers
            .find(|producer| producer.scopes.iter().any(matches))
            .expect("the last producer takes any scope")
    }

    /// What its user can do to have something recorded.
    pub fn to_record(&self, loss: Loss) -> &str {
        let own = self.to_record.get(&loss);
        own.unwrap_or_else(|| &DIALECTS.to_record[&loss])
    }

    /// The attributes that it has names of its own for.
    pub fn columns(&self) -> Vec<&str> {
        let names = self.names.values().flatten();
        names.filter_map(|name| name.split('#').next()).collect()
    }

    fn index(&mut self, common: &Names) {
        let all = [&self.names, common].into_iter().flatten();
        let all = all.flat_map(|(&fact, names)| names.iter().map(move |name| (fact, name)));
        for (rank, (fact, name)) in all.enumerate() {
            if self.ignores.contains(name) {
                continue;
            }
            if let Some(prefix) = name.strip_suffix('*') {
                self.lists.push((fact, prefix.to_owned()));
                continue;
            }
            let (attribute, path) = name.split_once('#').unwrap_or((name, ""));
            let path = path.split('/').skip(1).map(String::from).collect();
            let meanings = self.meanings.entry(attribute.to_owned()).or_default();
            meanings.push(Meaning { fact, rank, path });
        }
    }
}

impl Role {
    pub fn of(kind: &str) -> Option<Role> {
        let is_named = |names: &Vec<String>| names.iter().any(|it| it.eq_ignore_ascii_case(kind));
        let found = DIALECTS.kinds.iter().find(|(_, names)| is_named(names));
        found.map(|(&role, _)| role)
    }
}

/// Whether a text holds a producer's notice that it cut or hid something.
pub(super) fn has_cut_notice(text: &str) -> bool {
    let mut notices = DIALECTS.cut_notices.iter();
    notices.any(|notice| memchr::memmem::find(text.as_bytes(), notice.as_bytes()).is_some())
}

/// The host that a provider's name means, if it means one. The AI SDK adds the API after a dot.
pub(super) fn host(provider: &str) -> Option<&'static str> {
    let find = |name: &str| {
        let mut hosts = DIALECTS.hosts.iter();
        hosts.find(|(own, _)| own.eq_ignore_ascii_case(name))
    };
    let (_, host) = find(provider).or_else(|| find(provider.rsplit_once('.')?.0))?;
    Some(host)
}
