//! Lines that are known to be a request log's, whatever the first of them looks like.

use super::{read_rows, request_log};
use crate::read::table::Rows;
use crate::read::{Context, Input, Log};

pub(in crate::read) const FORMAT_NAME: &str = request_log::FORMAT.name;

pub(in crate::read) fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    read_rows(Rows::of_lines(input), context, request_log::add_line)
}
