//! Parquet, a row group at a time, as JSON values.

mod value;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use polars_arrow::array::Array;
use polars_arrow::datatypes::Field;
use polars_parquet::read::schema::parquet_to_arrow_schema;
use polars_parquet::read::{
    BasicDecompressor, FileMetadata, PageReader, column_iter_to_arrays, read_metadata,
};
use serde_json::{Map, Value};

use super::frame::guarded;
use crate::read::Input;

/// Writers aim at an eighth of this or less.
const MAX_GROUP_BYTES: usize = 4 << 30;

trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

pub(super) struct Parquet {
    bytes: Box<dyn Seekable>,
    metadata: FileMetadata,
    fields: Vec<Field>,
}

impl Parquet {
    pub fn open(input: &Input<'_>) -> io::Result<Parquet> {
        let mut bytes: Box<dyn Seekable> = match &input.file {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(Cursor::new(input.head.to_vec())),
        };
        guarded(|| {
            let metadata = read_metadata(&mut bytes)?;
            // The Arrow schema that some writers add is left aside: it only wraps these types in others.
            let schema = parquet_to_arrow_schema(metadata.schema().fields());
            Ok(Parquet {
                bytes,
                fields: schema.into_iter_values().collect(),
                metadata,
            })
        })
    }

    /// Each column's name, and whether its values are objects.
    pub fn columns(&self) -> Vec<(String, bool)> {
        let column = |field: &Field| (field.name.to_string(), value::is_object(&field.dtype));
        self.fields.iter().map(column).collect()
    }

    /// Each row, with the columns whose names are `wanted`.
    pub fn rows<F: Fn(&str) -> bool>(
        mut self,
        wanted: F,
    ) -> impl Iterator<Item = io::Result<Map<String, Value>>> + Send + use<F> {
        self.fields.retain(|field| wanted(&field.name));
        let groups = if self.fields.is_empty() {
            0
        } else {
            self.metadata.row_groups.len()
        };
        (0..groups).flat_map(move |group| {
            let (columns, failure) = match self.decode(group) {
                Ok(columns) => (columns, None),
                Err(cause) => (Vec::new(), Some(Err(cause))),
            };
            let height = columns.first().map_or(0, |(_, array)| array.len());
            let row = move |index| {
                let cells = columns
                    .iter()
                    .map(|(name, array)| Ok((name.clone(), value::at(&**array, index)?)));
                guarded(|| cells.collect())
            };
            (0..height).map(row).chain(failure)
        })
    }

    fn decode(&mut self, group: usize) -> io::Result<Vec<(String, Box<dyn Array>)>> {
        let group = &self.metadata.row_groups[group];
        if group.total_byte_size() > MAX_GROUP_BYTES {
            return Err(io::Error::other(
                "a row group is larger than the limit of 4 GiB",
            ));
        }
        let column = |field: &Field| {
            let mut pages = Vec::new();
            let mut types = Vec::new();
            for chunk in group
                .columns_under_root_iter(&field.name)
                .into_iter()
                .flatten()
            {
                let range = chunk.byte_range();
                let mut packed = Vec::new();
                self.bytes.seek(SeekFrom::Start(range.start))?;
                (&mut self.bytes)
                    .take(range.end - range.start)
                    .read_to_end(&mut packed)?;
                let reader =
                    PageReader::new(Cursor::new(packed.into()), chunk, Vec::new(), usize::MAX);
                pages.push(BasicDecompressor::new(reader, Vec::new()));
                types.push(&chunk.descriptor().descriptor.primitive_type);
            }
            let (parts, _) = column_iter_to_arrays(pages, types, field.clone(), None)?;
            let whole = polars_arrow::compute::concatenate::concatenate_unchecked(&parts)?;
            Ok((field.name.to_string(), whole))
        };
        guarded(|| self.fields.iter().map(column).collect())
    }
}
