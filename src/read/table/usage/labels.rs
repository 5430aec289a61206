//! The cells that many rows share, such as the model and the project. Each combination is
//! interpreted once.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::batch::{Cell, Column};
use super::rows::Fields;
use crate::read::record::Names;
use crate::read::table::columns::{Field, plain};
use crate::read::table::part::{Labels, Speaker};
use crate::trace::{Agent, Tariff};
use crate::units::Ttl;

const FIELDS: [Field; 13] = [
    Field::Model,
    Field::Provider,
    Field::Thread,
    Field::Project,
    Field::User,
    Field::Agent,
    Field::Kind,
    Field::Tier,
    Field::Batch,
    Field::Speed,
    Field::Geo,
    Field::Apart,
    Field::Ttl,
];

pub(super) struct Labeller<'a> {
    fields: &'a Fields<'a>,
    columns: Vec<&'a Column>,
    /// By a hash of the cells. Among a batch's few combinations, 64 bits tell all apart.
    numbers: HashMap<u64, u32>,
    names: Names,
}

impl<'a> Labeller<'a> {
    pub fn new(fields: &'a Fields<'a>) -> Labeller<'a> {
        let columns = FIELDS.iter().map(|&field| &fields[field]);
        Labeller {
            fields,
            columns: columns.filter(|it| !matches!(it, Column::Unread)).collect(),
            numbers: HashMap::default(),
            names: Names::default(),
        }
    }

    /// The place of a row's labels in `known`, to which they are added if they are new.
    #[inline]
    pub fn number(&mut self, row: usize, known: &mut Vec<Labels>) -> u32 {
        let mut key = 0;
        for column in &self.columns {
            key = match column.raw(row) {
                Some(Cell::Text(text)) => xxh3_64_with_seed(text.as_bytes(), key),
                typed => {
                    xxh3_64_with_seed(typed.map(Cell::text).unwrap_or_default().as_bytes(), key)
                }
            };
        }
        if let Some(&number) = self.numbers.get(&key) {
            return number;
        }
        let number = known.len() as u32;
        known.push(self.labels(row));
        self.numbers.insert(key, number);
        number
    }

    #[cold]
    fn labels(&mut self, row: usize) -> Labels {
        let text = |field| self.fields[field].text(row);
        let word = |field| text(field).map(|cell| plain(&cell)).unwrap_or_default();
        let model = self.names.get(&text(Field::Model).unwrap_or_default());
        let mut name = |field| self.names.optional(text(field));
        let tier = text(Field::Tier).map(|tier| Tariff::of_tier(&tier));
        let tier = tier.unwrap_or_default();
        let kind = word(Field::Kind);
        Labels {
            provider: name(Field::Provider),
            tariff: Tariff {
                batch: tier.batch || matches!(&*word(Field::Batch), "true" | "1"),
                // Anthropic's priority tier is not its fast mode.
                fast: word(Field::Speed) == "fast"
                    || (tier.fast && !plain(&model).contains("claude")),
                regional: word(Field::Geo) == "us",
                ..tier
            },
            speaker: Speaker {
                agent: if word(Field::Agent) == "subagent" {
                    Agent::Subagent
                } else {
                    Agent::Main
                },
                branch: name(Field::Thread).or_else(|| name(Field::Agent)),
                project: name(Field::Project),
                user: name(Field::User),
            },
            model,
            is_apart: word(Field::Apart) == "true",
            // Cursor lists the tokens of a turn that failed, and says that it billed none of them.
            is_uncharged: kind.ends_with("notcharged") || kind.ends_with("nocharge"),
            has_long_ttl: text(Field::Ttl).is_some()
                && word(Field::Ttl).parse().ok() == Some(Ttl::Long),
        }
    }
}
