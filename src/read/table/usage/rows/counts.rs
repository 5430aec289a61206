//! A row's counts.

use super::Reader;
use crate::read::record::MAX_TOTAL_TOKENS;
use crate::read::table::columns::{self, CACHED, Field};
use crate::read::table::part::{Sign, Signs};
use crate::units::{Tokens, Usage};

impl Reader<'_> {
    /// The error is the field whose cell is not a count.
    #[inline(always)]
    fn count(&self, row: usize, field: Field) -> Result<Tokens, Field> {
        let Some(cell) = self.fields[field].cell(row) else {
            return Ok(Tokens::ZERO);
        };
        let count = cell.count(self.spelling.three_decimals);
        let count = count.filter(|&count| count <= MAX_TOTAL_TOKENS);
        count.map(Tokens).ok_or(field)
    }

    #[inline]
    pub(super) fn counts(
        &self,
        row: usize,
        has_long_ttl: bool,
    ) -> Result<(Option<Usage>, Signs), Field> {
        let mut signs = Signs::default();
        let mut billed = None;
        if let Some(input) = self.table.input
            && (self.fields[input].is_filled(row)
                || columns::counts().any(|it| self.fields[it].is_filled(row)))
        {
            let total = self.count(row, Field::Total).unwrap_or_default();
            let usage = self.usage(row, input, has_long_ttl, total)?;
            for &(field, sign) in &self.emptiable {
                let is_filled = self.fields[field].is_filled(row);
                signs.set(sign, !is_filled);
                signs.set(Sign::CountsCache, is_filled && CACHED.contains(&field));
            }
            signs.set(Sign::TotalIncludes, total == usage.output + usage.uncached);
            signs.set(Sign::TotalExcludes, total == usage.output + usage.prompt());
            billed = Some(usage);
        }
        signs.set(Sign::ManyRequests, self.count(row, Field::Requests)?.0 > 1);
        Ok((billed, signs))
    }

    #[inline]
    fn usage(
        &self,
        row: usize,
        input: Field,
        has_long_ttl: bool,
        total: Tokens,
    ) -> Result<Usage, Field> {
        let is_long = has_long_ttl && !self.table.header.has(Field::WriteLong);
        let write_long = self.count(
            row,
            if is_long {
                Field::Write
            } else {
                Field::WriteLong
            },
        )?;
        let mut usage = Usage {
            uncached: self.count(row, input)?,
            read: self.count(row, Field::Read)?,
            write_short: Tokens::max(
                self.count(row, Field::WriteShort)?,
                self.count(row, Field::Write)? - write_long,
            ),
            write_long,
            output: self.count(row, Field::Output)? + self.count(row, Field::Thoughts)?,
        };
        let reasoning = self.count(row, Field::Reasoning)?;
        if !reasoning.is_zero() {
            let wholes = [usage.uncached, usage.prompt()].map(|it| it + usage.output);
            if !wholes.contains(&total) && wholes.map(|it| it + reasoning).contains(&total) {
                usage.output += reasoning;
            }
        }
        Ok(usage)
    }
}
