//! Which column of a table holds what: by its usual names, or by `--columns`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use super::cells::DayOrder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Time,
    /// The day, where `Time` has only the hour.
    Date,
    Session,
    /// Tells apart the conversations of one session.
    Thread,
    Model,
    Provider,
    Id,
    Project,
    User,
    Agent,
    /// Only a sign that a row was not charged.
    Kind,
    Tier,
    /// True for a batch, where `Tier` does not say so.
    Batch,
    Speed,
    Geo,
    Requests,
    /// True where a row is no prompt of its conversation: a call on the side, or a sum.
    Apart,
    /// Prompt tokens that may or may not include the cached ones.
    Input,
    Uncached,
    Prompt,
    Read,
    Write,
    WriteShort,
    WriteLong,
    /// Of all of `Write`.
    Ttl,
    Output,
    /// Output that `Output` leaves out.
    Thoughts,
    /// Output that `Output` includes, unless `Total` shows otherwise.
    Reasoning,
    /// Only evidence of what `Input` includes.
    Total,
    /// In dollars. It only checks our prices.
    Cost,
    /// What caching added to the cost, which is all that OpenRouter's export shows of writes.
    CacheCost,
}

pub(super) const FIELD_COUNT: usize = 31;

/// Each field's name in `--columns`, and the headers that stand for it, best first. Headers are
/// compared by their letters and digits alone.
const FIELDS: [(Field, &str, &str); FIELD_COUNT] = [
    (
        Field::Time,
        "time",
        "timestamp time start_time started_at start request_time created_at created datetime ts timestamp_utc time_utc start_time_iso usage_date_utc starting_at bucket_start hour",
    ),
    (Field::Date, "date", "date day usage_date date_utc"),
    (
        Field::Session,
        "session",
        "session session_id conversation_id conversation thread_id thread chat_id",
    ),
    (
        Field::Thread,
        "thread",
        "thread thread_id agent_id subagent_id",
    ),
    (
        Field::Model,
        "model",
        "model model_name model_id model_version model_permaslug",
    ),
    (Field::Provider, "provider", "provider custom_llm_provider"),
    (
        Field::Id,
        "id",
        "message_id response_id request_id generation_id id",
    ),
    (
        Field::Project,
        "project",
        "project project_name project_id workspace workspace_id",
    ),
    (Field::User, "user", "user user_id user_email"),
    (Field::Agent, "agent", "agent"),
    (Field::Kind, "kind", "kind"),
    (Field::Tier, "tier", "usage_type service_tier"),
    (Field::Batch, "batch", "batch"),
    (Field::Speed, "speed", "speed"),
    (Field::Geo, "geo", "inference_geo"),
    (
        Field::Requests,
        "requests",
        "requests num_model_requests num_requests n_requests request_count api_requests calls",
    ),
    (Field::Apart, "apart", "apart"),
    (
        Field::Input,
        "input",
        "input_tokens prompt_tokens tokens_prompt tokens_in tokens_input input_token_count prompt_token_count input",
    ),
    (
        Field::Uncached,
        "uncached",
        "uncached_input_tokens input_uncached_tokens usage_input_tokens_no_cache uncached_tokens prompt_cache_miss_tokens input_w/o_cache_write uncached",
    ),
    (Field::Prompt, "prompt", ""),
    (
        Field::Read,
        "read",
        "cache_read_input_tokens cache_read_tokens cached_tokens cached_input_tokens input_cached_tokens usage_input_tokens_cache_read cached_prompt_tokens tokens_cached prompt_cache_hit_tokens cached_content_token_count cache_read_input_token_count cache_read cached read",
    ),
    (
        Field::Write,
        "write",
        "cache_creation_input_tokens cache_creation_tokens cache_write_tokens cache_write_input_tokens input_cache_write_tokens cache_write_input_token_count input_w/_cache_write cache_creation cache_write write",
    ),
    (
        Field::WriteShort,
        "write_short",
        "ephemeral_5m_input_tokens usage_input_tokens_cache_write_5m input_cache_write_30m_tokens cache_write_5m_tokens cache_write_5m write_short",
    ),
    (
        Field::WriteLong,
        "write_long",
        "ephemeral_1h_input_tokens usage_input_tokens_cache_write_1h input_cache_write_12h_tokens cache_write_1h_tokens cache_write_1h write_long",
    ),
    (Field::Ttl, "ttl", "cache_ttl ttl"),
    (
        Field::Output,
        "output",
        "output_tokens completion_tokens usage_output_tokens tokens_completion tokens_out tokens_output output_token_count candidates_token_count output",
    ),
    (
        Field::Thoughts,
        "thoughts",
        "thoughts_token_count thoughts_tokens",
    ),
    (
        Field::Reasoning,
        "reasoning",
        "reasoning_tokens tokens_reasoning",
    ),
    (Field::Total, "total", "total_tokens total_token_count"),
    (
        Field::Cost,
        "cost",
        "cost_total total_cost cost_usd cost usd spend",
    ),
    (Field::CacheCost, "cache_cost", "cost_cache"),
];

pub(super) const INPUTS: [Field; 3] = [Field::Uncached, Field::Prompt, Field::Input];
pub(super) const CACHED: [Field; 4] = [
    Field::Read,
    Field::Write,
    Field::WriteShort,
    Field::WriteLong,
];

pub(super) fn counts() -> impl Iterator<Item = Field> + Clone {
    INPUTS
        .into_iter()
        .chain(CACHED)
        .chain([Field::Output, Field::Thoughts])
}

/// All fields that hold whole numbers.
pub(super) fn numbers() -> impl Iterator<Item = Field> {
    counts().chain([Field::Reasoning, Field::Total, Field::Requests])
}

pub(super) fn plain(header: &str) -> String {
    header
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// A header without what tools put round it: `usage.input_tokens`, `Sum of input tokens`.
fn core(header: &str) -> String {
    let name = plain(header.rsplit('.').next().unwrap_or_default());
    let prefixes = ["total", "sumof", "sum", "usage", "num"];
    prefixes
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(&name)
        .to_owned()
}

impl Field {
    pub fn key(self) -> &'static str {
        FIELDS[self as usize].1
    }
}

/// What a usage table's headers mean. Parse it from `time=When,uncached=Tokens in,dates=dmy`.
/// It displays in the same form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    given: Vec<(Field, String)>,
    pub(super) dates: Option<DayOrder>,
    /// Whether each row sums many requests.
    pub(super) sums: Option<bool>,
    /// Whether a row without cache counts cached nothing, even if no row has any.
    pub(super) empty_is_zero: bool,
    /// Whether `2.000` is 2, even if no cell proves it.
    pub(super) three_decimals: bool,
}

impl Columns {
    /// Says whether the input count under `header` includes the cached tokens.
    pub(super) fn settle_input(&mut self, header: &str, includes_cached: bool) {
        let field = if includes_cached {
            Field::Prompt
        } else {
            Field::Uncached
        };
        self.given.retain(|&(given, _)| given != Field::Input);
        // Only letters and digits tell headers apart, and a comma would end the pair.
        self.given.push((field, header.replace(',', "")));
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = self.given.iter();
        let given = given.map(|(field, header)| format!("{}={header}", field.key()));
        let words = [
            (self.dates == Some(DayOrder::DayFirst), "dates=dmy"),
            (self.dates == Some(DayOrder::MonthFirst), "dates=mdy"),
            (self.sums == Some(false), "rows=requests"),
            (self.sums == Some(true), "rows=sums"),
            (self.empty_is_zero, "empty=zero"),
            (self.three_decimals, "decimals=3"),
        ];
        let said = words.into_iter().filter(|&(is_said, _)| is_said);
        let pairs: Vec<String> = given.chain(said.map(|(_, pair)| pair.into())).collect();
        f.write_str(&pairs.join(","))
    }
}

impl FromStr for Columns {
    type Err = String;
    fn from_str(text: &str) -> Result<Columns, String> {
        let mut columns = Columns::default();
        for pair in text.split_terminator(',') {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let field = FIELDS.iter().find(|(_, name, _)| *name == key.trim());
            match (field, key.trim(), value.trim()) {
                (_, "dates", "dmy") => columns.dates = Some(DayOrder::DayFirst),
                (_, "dates", "mdy") => columns.dates = Some(DayOrder::MonthFirst),
                (_, "rows", rows @ ("requests" | "sums")) => columns.sums = Some(rows == "sums"),
                (_, "empty", "zero") => columns.empty_is_zero = true,
                (_, "decimals", "3") => columns.three_decimals = true,
                (Some(&(field, ..)), _, header) if !plain(header).is_empty() => {
                    columns.given.push((field, header.to_owned()))
                }
                _ => {
                    let fields = FIELDS.map(|(_, name, _)| name).join(", ");
                    return Err(format!(
                        "`{pair}` is not FIELD=HEADER, dates=dmy, dates=mdy, rows=requests, rows=sums, empty=zero or decimals=3. The fields are {fields}"
                    ));
                }
            }
        }
        Ok(columns)
    }
}

/// A table's header, and the place of each field in it.
pub(super) struct Header {
    pub names: Vec<String>,
    places: [Option<usize>; FIELD_COUNT],
    given: Vec<Field>,
    /// Headers that `--columns` names and the table lacks.
    pub missing: Vec<String>,
    /// Columns that are not read, though named as well as the one that is.
    pub rivals: Vec<(Field, usize)>,
}

impl Header {
    pub fn new(names: Vec<String>, columns: &Columns) -> Header {
        static USUAL: LazyLock<[Vec<String>; FIELD_COUNT]> = LazyLock::new(|| {
            FIELDS.map(|(_, _, usual)| usual.split_whitespace().map(plain).collect())
        });
        let whole: Vec<String> = names.iter().map(|name| plain(name)).collect();
        let cores: Vec<String> = names.iter().map(|name| core(name)).collect();
        let (mut places, mut given, mut missing) = ([None; FIELD_COUNT], Vec::new(), Vec::new());
        for (field, header) in &columns.given {
            match whole.iter().position(|name| *name == plain(header)) {
                None => missing.push(header.clone()),
                place => {
                    places[*field as usize] = place;
                    given.push(*field);
                }
            }
        }
        let input_is_given = INPUTS.iter().any(|field| given.contains(field));
        let mut rivals = Vec::new();
        for spellings in [&whole, &cores] {
            for ((field, ..), usual) in FIELDS.into_iter().zip(&*USUAL) {
                if places[field as usize].is_some() || (input_is_given && INPUTS.contains(&field)) {
                    continue;
                }
                let is_free = |place: &usize| !places.contains(&Some(*place));
                let named = |usual: &String| {
                    let mut found = (0..names.len()).filter(|&place| spellings[place] == *usual);
                    Some((found.find(is_free)?, found.find(is_free)))
                };
                let (found, rival) = usual.iter().find_map(named).unzip();
                places[field as usize] = found;
                rivals.extend(rival.flatten().map(|rival| (field, rival)));
            }
        }
        Header {
            names,
            places,
            given,
            missing,
            rivals,
        }
    }

    pub fn place(&self, field: Field) -> Option<usize> {
        self.places[field as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.place(field).is_some()
    }

    pub fn name(&self, field: Field) -> &str {
        self.place(field).map_or("", |place| &self.names[place])
    }

    /// The place of each field.
    pub fn places(&self) -> [Option<usize>; FIELD_COUNT] {
        self.places
    }

    /// The places of the columns that say whose key or account a row was billed to.
    pub fn payers(&self) -> impl Iterator<Item = usize> {
        const WORDS: [&str; 6] = ["key", "account", "org", "team", "deployment", "region"];
        (0..self.names.len()).filter(|&place| {
            let name = plain(&self.names[place]);
            WORDS.iter().any(|word| name.contains(word))
        })
    }

    /// The places of the columns in use.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        self.places.into_iter().flatten()
    }

    pub fn unused(&self) -> impl Iterator<Item = &str> {
        let places = (0..self.names.len()).filter(|&place| !self.places.contains(&Some(place)));
        places
            .map(|place| &*self.names[place])
            .filter(|name| !name.is_empty())
    }

    /// Whether `export` wrote it: each row says what it is, and an empty count is unknown.
    pub fn is_of_ledger(&self) -> bool {
        self.has(Field::Apart)
    }

    /// Whether it is a usage table's. Many tables have an `input`, or a time and a session, so those
    /// alone count only in a file that the user `named`, or that holds nothing else.
    pub fn is_of_usage(&self, named: bool) -> bool {
        let says_tokens = |field| {
            let name = plain(self.name(field));
            name.contains("token") || name.contains("cache") || self.given.contains(&field)
        };
        let is_timed = self.has(Field::Time) || self.has(Field::Date);
        let has_input = INPUTS.iter().any(|&field| self.has(field));
        let has_model = self.has(Field::Model);
        if counts().any(says_tokens)
            && (is_timed || has_model || (named && self.used().count() > 1))
        {
            return true;
        }
        let could_be =
            (is_timed && self.has(Field::Session)) || (has_input && has_model && is_timed);
        could_be && (named || self.given.contains(&Field::Session) || self.unused().count() == 0)
    }
}
