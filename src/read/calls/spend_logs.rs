//! LiteLLM's table `LiteLLM_SpendLogs`, from its database or its API. It shares keys with the logging
//! payload, but not their types.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::gateway::{self, Kept, Losses};
use super::{Call, Calls, litellm, within};
use crate::read::body::{RawBody, Reply};
use crate::read::json::{Keys, ParseError, Text};
use crate::read::table::{Cell, Export};
use crate::read::usage::Count;
use crate::read::{Detector, Format, Log};
use crate::text::pattern;
use crate::trace::Name;
use crate::units::{Money, Time};

pub(super) const FORMAT: Format = Format {
    name: "litellm-spend-logs",
    detector: Detector::Head(|input, _| EXPORT.is(input)),
    read: |input, context| {
        let names: Vec<&str> = COLUMNS.split_whitespace().collect();
        let parse = |row: &[u8], calls: &mut Calls<'_>| calls.each(row, add);
        let log = super::read_rows(EXPORT.rows_spelled(input, &names), context, parse);
        gateway::finish(without_made_up_sessions(log), &LOSSES)
    },
    default_locations: &[],
};

const EXPORT: Export = Export(|columns| {
    let own = ["request_id", "call_type", "startTime", "prompt_tokens"];
    // A query that takes the cache counts out of `metadata` gives a usage table.
    let has = |name| columns.has_like(name);
    let is_flattened =
        || !has("metadata") && (has("cache_read_input_tokens") || has("cached_tokens"));
    own.into_iter().all(has) && !is_flattened() && !has("response_cost")
});

/// Those of [`Row`].
const COLUMNS: &str = "request_id call_type status cache_hit startTime completionStartTime endTime model \
    model_group model_id custom_llm_provider api_base session_id user end_user team_id prompt_tokens \
    completion_tokens spend metadata response proxy_server_request";

const LOSSES: Losses = Losses {
    session: "LiteLLM has no session for some calls, only a new id for each. Unless whole prompts link them, their gaps and \
        the misses after those are not seen. Send `litellm_session_id` with each request",
    split: "LiteLLM did not divide some cache writes by TTL, so they count as 5m. \
        Its current versions record the split in `metadata.usage_object`",
};
const NO_PROMPT: &str = "LiteLLM stored no prompt for some calls, so only their counts can explain a miss. \
    Set `store_prompts_in_spend_logs: true`, and raise MAX_STRING_LENGTH_PROMPT_IN_DB";
const CUT_PROMPT: &str = "LiteLLM cut some prompts short, so those calls are read from their counts. \
    Raise MAX_STRING_LENGTH_PROMPT_IN_DB above your longest text";
const LAST_TURN: &str = "some of LiteLLM's rows hold only the last message, so those calls are read from their counts. \
    Remove `spend_logs_prompt_storage: latest_turn` from its settings";
const REDACTED: &str = "messages are redacted in some of LiteLLM's rows, so those calls are read from their counts. \
    Remove `turn_off_message_logging` from its settings";
const NO_CACHE_COUNTS: &str = "the export has no cache counts for some of LiteLLM's calls, so all their input is priced \
    as uncached. Export the column `metadata` too";

/// Ordinary text has more bytes than this for each of its tokens.
const BYTES_A_TOKEN: u64 = 3;

#[derive(Deserialize)]
#[serde(expecting = "a row of spend logs")]
struct Row<'a> {
    #[serde(borrow)]
    request_id: Text<'a>,
    call_type: Option<Text<'a>>,
    status: Option<Text<'a>>,
    /// The text `True` where LiteLLM answered from its own store of responses.
    cache_hit: Option<Text<'a>>,
    #[serde(rename = "startTime")]
    start: Time,
    #[serde(rename = "completionStartTime")]
    first_token: Option<Time>,
    #[serde(rename = "endTime")]
    end: Option<Time>,
    model: Option<Text<'a>>,
    /// The alias that the client asked for.
    model_group: Option<Text<'a>>,
    /// The deployment, of which an alias may have several.
    model_id: Option<Text<'a>>,
    custom_llm_provider: Option<Text<'a>>,
    api_base: Option<Text<'a>>,
    session_id: Option<Text<'a>>,
    user: Option<Text<'a>>,
    end_user: Option<Text<'a>>,
    team_id: Option<Text<'a>>,
    prompt_tokens: Cell<'a>,
    #[serde(default)]
    completion_tokens: Cell<'a>,
    #[serde(default)]
    spend: Cell<'a>,
    #[serde(default)]
    metadata: Cell<'a>,
    #[serde(default)]
    response: Cell<'a>,
    #[serde(default)]
    proxy_server_request: Cell<'a>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "metadata")]
struct Metadata {
    status: Option<String>,
    user_api_key_team_alias: Option<String>,
    usage_object: Option<Map<String, Value>>,
    /// Older versions have only this, which is the usage without its totals.
    additional_usage_values: Option<Map<String, Value>>,
}

fn add(row: Row<'_>, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let count = |cell: &Cell<'_>, name| match cell.parse::<Count>() {
        Ok(count) => Ok(count.unwrap_or_default().0.0),
        Err(_) => Err(format!("`{name}` is not a token count")),
    };
    let prompt = count(&row.prompt_tokens, "prompt_tokens")?;
    let output = count(&row.completion_tokens, "completion_tokens")?;
    let metadata = row.metadata.parse::<Metadata>();
    let metadata = metadata.map_err(within("metadata"))?.unwrap_or_default();
    // The cost only checks our prices, so one that is spelled oddly is no reason to lose the row.
    let usd = row.spend.parse::<f64>().ok().flatten();
    let has_cost = usd > Some(0.0);
    let call_type = row.call_type.as_deref().unwrap_or_default();
    let is_chat = litellm::generates(call_type) || (call_type.is_empty() && output > 0);
    let is_own_hit = row.request_id.contains("_cache_hit")
        || (row.cache_hit.as_deref()).is_some_and(|hit| hit.eq_ignore_ascii_case("true"));
    if is_own_hit {
        return Ok(());
    } else if [row.status.as_deref(), metadata.status.as_deref()].contains(&Some("failure")) {
        return if has_cost {
            calls.add_left_out("failed")
        } else {
            calls.add_failure()
        };
    } else if !is_chat {
        return if has_cost || prompt > 0 {
            calls.add_left_out(&format!("`{call_type}`"))
        } else {
            Ok(())
        };
    }

    let parts = [metadata.additional_usage_values, metadata.usage_object];
    let mut usage: Map<String, Value> = (parts.into_iter().flatten().flatten())
        .filter(|(_, value)| !value.is_null())
        .collect();
    let response = Keys::of(row.response.text().as_bytes());
    // LiteLLM's own usage has the most detail, but for Anthropic's, which has the tier and speed too.
    let in_response = response.inside("usage");
    let is_native = in_response.has("cache_creation") && !in_response.has("prompt_tokens");
    let uses_response = is_native || (usage.is_empty() && response.has("usage"));
    let mut reply = if uses_response {
        Reply::of(row.response.parse().map_err(within("response"))?)?
    } else {
        Reply::default()
    };
    if usage.is_empty() && !uses_response && prompt > 0 {
        calls.add_not_recorded(NO_CACHE_COUNTS);
    }
    if !usage.contains_key("input_tokens") {
        usage.entry("prompt_tokens").or_insert(prompt.into());
        usage.entry("completion_tokens").or_insert(output.into());
    }
    if let Some(tier) = response.text("service_tier") {
        usage.insert("service_tier".into(), (*tier).into());
    }
    let is_alias = |model: &Text<'_>| Some(&**model) == row.model_group.as_deref();
    let names = &mut *calls.names;
    reply.id = (!row.request_id.is_empty()).then(|| Box::from(&*row.request_id));
    reply.model = names.optional(response.text("model").filter(|model| !is_alias(model)));
    reply.upstream = names.optional(row.model_id);
    reply.stated_usd = usd.map(Money::from_usd);

    let mut call = Call {
        model: row.model.as_deref(),
        url: row.api_base.as_deref(),
        provider: names.optional(row.custom_llm_provider),
        start: Some(row.start),
        first_token: row.first_token,
        end: row.end,
        ..Call::new("litellm", RawBody::default(), reply.or_usage(Some(usage)))
    };
    call.thread.session = names.optional(row.session_id).unwrap_or_default();
    call.thread.user = names.optional(row.end_user).or(names.optional(row.user));
    call.thread.project =
        (names.optional(metadata.user_api_key_team_alias)).or(names.optional(row.team_id));
    let body = row.proxy_server_request.text();
    let loss = prompt_loss(body, prompt);
    loss.into_iter().for_each(|it| calls.add_not_recorded(it));
    let usages = [row.metadata.text(), row.response.text()];
    let kept = Kept {
        body,
        is_whole: loss.is_none(),
        split: usages[usize::from(uses_response)].contains("\"ephemeral_"),
    };
    calls.add_kept(call, kept, &LOSSES)
}

/// Why a stored body is not the prompt that was billed as so many `tokens`.
fn prompt_loss(body: &str, tokens: u64) -> Option<&'static str> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct OneMessage {
        #[serde(rename = "model")]
        _model: Option<String>,
        #[serde(rename = "messages", alias = "input")]
        _messages: Option<[Value; 1]>,
    }
    // Older versions ended a text with the second form.
    static CUT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\.\.\. \((litellm_truncated |truncated [0-9]+ chars\)")"#));
    if matches!(body.trim(), "" | "{}" | "null") {
        Some(NO_PROMPT)
    } else if CUT.is_match(body) {
        Some(CUT_PROMPT)
    } else if body.contains(litellm::REDACTED) {
        Some(REDACTED)
    } else if (body.len() as u64) < BYTES_A_TOKEN * tokens
        && serde_json::from_str::<OneMessage>(body).is_ok()
    {
        // Nothing marks such a body, but it has no other keys and is too short for its bill.
        Some(LAST_TURN)
    } else {
        None
    }
}

/// Unless the client names a session, LiteLLM makes up a UUID for each call. A client's own may be
/// a UUID too, and then shows by coming again.
fn without_made_up_sessions(mut log: Log) -> Log {
    let mut first_calls = HashMap::default();
    let mut recurs: HashMap<Name, bool> = HashMap::default();
    for record in &log.records {
        let session = &record.thread.session;
        let first = *first_calls.entry(session).or_insert(record.time);
        *recurs.entry(session.clone()).or_default() |= record.time != first;
    }
    for record in &mut log.records {
        if gateway::is_uuid(&record.thread.session) && !recurs[&record.thread.session] {
            Arc::make_mut(&mut record.thread).session = Name::default();
        }
    }
    log
}
