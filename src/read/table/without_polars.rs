//! What stands in for the readers of Parquet and of usage tables in a build without polars.

use std::{io, iter};

use serde_json::{Map, Value};

use super::Row;
use crate::read::Input;

const ABSENT: &str = "this build reads no usage tables and no Parquet. Install cachereplay with its `polars` feature, which is on by default";

pub(super) fn csv(_: &[u8], _: u8, _: usize) -> Result<Vec<Row>, String> {
    Err(ABSENT.into())
}

pub(super) enum Parquet {}

impl Parquet {
    pub fn open(_: &Input<'_>) -> io::Result<Parquet> {
        Err(io::Error::other(ABSENT))
    }

    pub fn columns(&self) -> Vec<(String, bool)> {
        match *self {}
    }

    pub fn rows(self, _: impl Fn(&str) -> bool) -> iter::Empty<io::Result<Map<String, Value>>> {
        match self {}
    }
}
