//! Rows without ids that overlapping exports repeat.

use foldhash::HashMap;

use crate::read::{Identity, Log, Origin, Record};
use crate::trace::{Name, Tariff};
use crate::units::{Time, Usage};

/// All that a row says of its call.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Row {
    time: Time,
    bill: Option<(Usage, Tariff)>,
    payer: u64,
    model: Name,
    names: [Option<Name>; 4],
}

impl Row {
    pub fn of(record: &Record, path: &str) -> Option<Row> {
        let has_id = record.id.is_some() && record.identity == Identity::Logged;
        if record.origin < Origin::Table || has_id {
            return None;
        }
        let thread = &record.thread;
        // An export without sessions is one session, which is named after its file.
        let session = (*thread.session != *path).then(|| thread.session.clone());
        let id = if record.identity == Identity::Unknown {
            None
        } else {
            record.id.as_deref()
        };
        Some(Row {
            time: record.time?,
            bill: record.bill.as_ref().map(|bill| (bill.usage, bill.tariff)),
            payer: record.payer,
            model: record.model.clone(),
            names: [
                id.map(Name::from),
                session,
                thread.project.clone(),
                thread.user.clone(),
            ],
        })
    }
}

/// Identical rows within one export are separate calls, so a row is kept as often as the export
/// that has it most often has it.
pub(super) fn drop_repeated_rows(logs: &mut [Log]) {
    let is_export = |log: &&mut Log| {
        log.records
            .first()
            .is_some_and(|it| it.origin >= Origin::Table)
    };
    let exports: Vec<&mut Log> = logs.iter_mut().filter(is_export).collect();
    if exports.len() < 2 {
        return;
    }
    #[derive(Default)]
    struct Count {
        kept: usize,
        file: usize,
        in_file: usize,
    }
    let mut counts: HashMap<Row, Count> = HashMap::default();
    for (file, log) in exports.into_iter().enumerate() {
        log.records.retain(|record| {
            let Some(row) = Row::of(record, &log.path) else {
                return true;
            };
            let count = counts.entry(row).or_default();
            count.in_file = if count.file == file {
                count.in_file + 1
            } else {
                1
            };
            count.file = file;
            let is_new = count.in_file > count.kept;
            count.kept += usize::from(is_new);
            is_new
        });
        log.aggregated_rows = log.aggregated_rows.min(log.records.len());
    }
}
