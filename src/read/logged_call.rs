//! Calls that a program hands over in code, in place of a log.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::body::{self, RawBody};
use super::json::ParseError;
use super::record::Names;
use super::usage::MAX_TOKENS;
use super::{Bill, ContentStore, Log, Parent, Prompt, Record};
use crate::error::{Error, Result};
use crate::trace::{Agent, Evidence, Thread};
use crate::units::{Time, Usage};

/// Stands where a log's file name would, in messages and in the ids of calls that have none.
const ORIGIN: &str = "calls";

/// One API call, for [`Loader::read_calls`](crate::Loader::read_calls).
#[derive(Clone, Debug)]
#[must_use]
pub struct LoggedCall {
    session: String,
    start: Time,
    model: String,
    usage: Usage,
    id: Option<String>,
    subagent: Option<String>,
    provider: Option<String>,
    project: Option<String>,
    user: Option<String>,
    body: Option<String>,
}

impl LoggedCall {
    /// A call that began at `start` and was billed for `usage`. Without a body, it is taken to
    /// continue the call before it in its session.
    pub fn new(session: &str, start: Time, model: &str, usage: Usage) -> LoggedCall {
        LoggedCall {
            session: session.to_owned(),
            start,
            model: model.to_owned(),
            usage,
            id: None,
            subagent: None,
            provider: None,
            project: None,
            user: None,
            body: None,
        }
    }

    /// Sets the provider's id for the response, by which copies of a call count once.
    pub fn id(self, id: &str) -> LoggedCall {
        LoggedCall {
            id: Some(id.to_owned()),
            ..self
        }
    }

    /// Puts the call in the conversation of the session's subagent of this name.
    pub fn subagent(self, name: &str) -> LoggedCall {
        LoggedCall {
            subagent: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets the provider that served it, by its name in the catalog, in place of the model's maker.
    pub fn provider(self, name: &str) -> LoggedCall {
        LoggedCall {
            provider: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets the project, by which calls can be grouped and filtered.
    pub fn project(self, name: &str) -> LoggedCall {
        LoggedCall {
            project: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets the person for whom it was made, by which calls can be grouped.
    pub fn user(self, name: &str) -> LoggedCall {
        LoggedCall {
            user: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets the request body, in any provider's shape, which shows exactly what prompts share.
    pub fn body(self, body: &Value) -> LoggedCall {
        LoggedCall {
            body: Some(body.to_string()),
            ..self
        }
    }

    fn thread(&self, names: &mut Names) -> Thread {
        let evidence = if self.body.is_some() {
            Evidence::Content
        } else {
            Evidence::Usage
        };
        Thread {
            agent: if self.subagent.is_some() {
                Agent::Subagent
            } else {
                Agent::Main
            },
            branch: names.optional(self.subagent.as_deref()),
            project: names.optional(self.project.as_deref()),
            user: names.optional(self.user.as_deref()),
            ..Thread::new("request-log", evidence, names.get(&self.session))
        }
    }

    fn fill(self, record: &mut Record, store: &ContentStore) -> Result<(), ParseError> {
        if self.usage.prompt().max(self.usage.output).0 > MAX_TOKENS {
            return Err(format!("no request has over {MAX_TOKENS} tokens").into());
        }
        record.id = self.id.map(Into::into);
        record.time = Some(self.start);
        record.bill = Some(Bill::of(self.usage));
        let Some(json) = &self.body else {
            return Ok(());
        };
        let request = serde_json::from_str::<RawBody<'_>>(json)?.into_sent();
        let body = body::parse(&request, &record.model, store)?;
        if body.messages.is_none() {
            return Err("expected a request with `messages`, `input` or `contents`".into());
        }
        record.parent = request
            .previous()
            .map_or(Parent::Previous, |id| Parent::Id(id.into()));
        record.prompt = Prompt::Body(Box::new(body));
        Ok(())
    }
}

pub(crate) fn log_of_calls(
    calls: impl IntoIterator<Item = LoggedCall>,
    store: &ContentStore,
) -> Result<Log> {
    let mut log = Log {
        path: ORIGIN.into(),
        ..Log::default()
    };
    let mut names = Names::default();
    let mut threads: HashSet<Arc<Thread>> = HashSet::default();
    for (call, number) in calls.into_iter().zip(1..) {
        let thread = call.thread(&mut names);
        let thread = threads
            .get(&thread)
            .cloned()
            .unwrap_or_else(|| Arc::new(thread));
        threads.insert(thread.clone());
        let mut record = Record::new(number, thread, names.get(&call.model));
        record.provider = call.provider.as_deref().map(|name| names.get(name));
        record.provider_is_exact = true;
        call.fill(&mut record, store)
            .map_err(|bad| Error::Invalid(format!("call {number}: {}", bad.unplaced().reason)))?;
        log.records.push(record);
    }
    Ok(log)
}
