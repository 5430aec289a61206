//! What stands in for the readers of Parquet and of usage tables in a build without polars.

use std::{io, iter};

use serde_json::{Map, Value};

use super::Found;
use crate::read::{Context, Input, Log};

const ABSENT: &str = "this build reads no usage tables and no Parquet. Install cachereplay with its `polars` feature, which is on by default";

pub(super) fn read_csv(_: Input<'_>, _: Found, _: &Context<'_>) -> Result<Log, String> {
    Err(ABSENT.into())
}

pub(super) fn read_parquet(_: Input<'_>, _: &Context<'_>) -> Result<Log, String> {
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

    pub fn rows(self) -> iter::Empty<io::Result<Map<String, Value>>> {
        match self {}
    }
}
