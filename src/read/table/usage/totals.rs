//! Rows that are the sum of the others, whatever language their label is in.

use super::rows::Draft;
use crate::read::record::BadLines;
use crate::read::table::part::Sign;
use crate::units::Usage;

/// Drops the totals, and the rows whose bad time might have been the label of one.
pub(super) fn drop_totals(drafts: &mut [Draft]) {
    if !drafts.iter().any(|draft| draft.may_have_total) {
        return;
    }
    let mut sum = Usage::default();
    let mut count = 0;
    for draft in drafts.iter_mut() {
        let mut rows = std::mem::take(&mut draft.part.rows);
        let mut bad_times = draft.bad_times.drain(..).peekable();
        let mut bad_lines = BadLines::default();
        rows.retain(|row| {
            let usage = draft.part.usage(row).unwrap_or_default();
            let bad_time = bad_times.next_if(|&(place, _)| place == row.place);
            if row.signs.has(Sign::MayBeTotal) && count > 1 && usage == sum {
                return false;
            } else if let Some((_, reason)) = bad_time {
                bad_lines.add(draft.part.line(row), reason);
                return false;
            }
            sum += usage;
            count += 1;
            true
        });
        draft.part.rows = rows;
        draft.bad_lines.merge(bad_lines);
    }
    let mut parts = drafts.iter_mut().map(|draft| &mut draft.part);
    if let Some(part) = parts.find(|part| !part.rows.is_empty())
        && part.rows[0].signs.has(Sign::MayBeTotal)
        && count > 2
        && part
            .usage(&part.rows[0])
            .is_some_and(|first| first == sum - first)
    {
        part.rows.remove(0);
    }
}
