//! Parquet, a slice of a row group at a time, as typed columns or as JSON values.

pub(super) mod value;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use polars::prelude::{PolarsResult, polars_ensure};
use polars_arrow::array::{Array, PrimitiveArray};
use polars_arrow::compute::concatenate::concatenate_unchecked;
use polars_arrow::datatypes::Field;
use polars_parquet::read::schema::parquet_to_arrow_schema;
use polars_parquet::read::{
    BasicDecompressor, FileMetadata, Filter, PageReader, column_iter_to_arrays, read_metadata,
};
use serde_json::{Map, Value};

use crate::read::Input;

/// Writers aim at an eighth of this or less.
const MAX_GROUP_BYTES: usize = 4 << 30;

/// Each slice decodes its columns' dictionaries again, so a slice is not small.
const ROWS_IN_SLICE: usize = 1 << 17;

trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

pub(super) struct Parquet {
    bytes: Box<dyn Seekable>,
    metadata: Arc<FileMetadata>,
    fields: Vec<Field>,
}

/// Some columns of a row group, still compressed.
struct Group {
    metadata: Arc<FileMetadata>,
    index: usize,
    /// A nested column has a run of bytes for each of its leaves.
    columns: Vec<(Field, Vec<PrimitiveArray<u8>>)>,
}

/// Consecutive rows of a group, which any thread can decode.
pub(super) struct Slice {
    group: Arc<Group>,
    rows: Range<usize>,
    rows_above_group: u64,
}

/// polars panics on some damaged files.
pub(super) fn guarded<T>(read: impl FnOnce() -> PolarsResult<T>) -> io::Result<T> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(io::Error::other),
        Err(_) => Err(io::Error::other(
            "the file is damaged, or a column has a type that cannot be read",
        )),
    }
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
                metadata: Arc::new(metadata),
            })
        })
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Each column's name, and whether its values are objects.
    pub fn columns(&self) -> Vec<(String, bool)> {
        let column = |field: &Field| (field.name.to_string(), value::is_object(&field.dtype));
        self.fields.iter().map(column).collect()
    }

    /// All rows, with the columns whose names are `wanted`.
    pub fn slices(
        &mut self,
        wanted: impl Fn(&str) -> bool + Send,
    ) -> impl Iterator<Item = io::Result<Slice>> + Send {
        let mut rows_above = 0;
        (0..self.metadata.row_groups.len()).flat_map(move |index| {
            let rows_above_group = rows_above;
            let height = self.metadata.row_groups[index].num_rows();
            rows_above = rows_above_group + height as u64;
            let (group, failure) = match self.load(index, &wanted) {
                Ok(group) => (Some(Arc::new(group)), None),
                Err(cause) => (None, Some(Err(cause))),
            };
            let slices = (0..height).step_by(ROWS_IN_SLICE).map_while(move |first| {
                Some(Ok(Slice {
                    group: group.clone()?,
                    rows: first..height.min(first + ROWS_IN_SLICE),
                    rows_above_group,
                }))
            });
            slices.chain(failure)
        })
    }

    /// Each row, with all its columns.
    pub fn rows(mut self) -> impl Iterator<Item = io::Result<Map<String, Value>>> + Send {
        (0..self.metadata.row_groups.len()).flat_map(move |index| {
            let decoded = self.load(index, &|_| true).and_then(|group| {
                let column = |(field, _): &(Field, _)| {
                    Ok((field.name.to_string(), group.decode(&field.name, None)?))
                };
                guarded(|| group.columns.iter().map(column).collect())
            });
            let (columns, failure) = match decoded {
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

    fn load(&mut self, index: usize, wanted: &dyn Fn(&str) -> bool) -> io::Result<Group> {
        let group = &self.metadata.row_groups[index];
        if group.total_byte_size() > MAX_GROUP_BYTES {
            return Err(io::Error::other(
                "a row group is larger than the limit of 4 GiB",
            ));
        }
        let file_bytes = self.bytes.seek(SeekFrom::End(0))?;
        let column = |field: &Field| {
            let mut leaves = Vec::new();
            let chunks = group.columns_under_root_iter(&field.name);
            for chunk in chunks.into_iter().flatten() {
                let range = chunk.byte_range();
                let length = (range.end - range.start).min(file_bytes);
                let mut packed = Vec::with_capacity(length as usize);
                self.bytes.seek(SeekFrom::Start(range.start))?;
                (&mut self.bytes).take(length).read_to_end(&mut packed)?;
                leaves.push(PrimitiveArray::from_vec(packed));
            }
            Ok((field.clone(), leaves))
        };
        let fields = self.fields.iter().filter(|field| wanted(&field.name));
        Ok(Group {
            columns: guarded(|| fields.map(column).collect())?,
            metadata: self.metadata.clone(),
            index,
        })
    }
}

impl Group {
    fn decode(&self, name: &str, rows: Option<Range<usize>>) -> PolarsResult<Box<dyn Array>> {
        let found = self.columns.iter().find(|(field, _)| field.name == name);
        let (field, leaves) = found.ok_or_else(|| io::Error::other("a column is missing"))?;
        let chunks = self.metadata.row_groups[self.index].columns_under_root_iter(name);
        let mut pages = Vec::new();
        let mut types = Vec::new();
        for (chunk, packed) in chunks.into_iter().flatten().zip(leaves) {
            let bytes = Cursor::new(packed.values().clone());
            let reader = PageReader::new(bytes, chunk, Vec::new(), usize::MAX);
            pages.push(BasicDecompressor::new(reader, Vec::new()));
            types.push(&chunk.descriptor().descriptor.primitive_type);
        }
        let filter = rows.map(Filter::Range);
        let (parts, _) = column_iter_to_arrays(pages, types, field.clone(), filter)?;
        concatenate_unchecked(&parts)
    }
}

impl Slice {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn rows_above(&self) -> u64 {
        self.rows_above_group + self.rows.start as u64
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.group.columns.iter().map(|(field, _)| &*field.name)
    }

    pub fn column(&self, name: &str) -> io::Result<Box<dyn Array>> {
        guarded(|| {
            let array = self.group.decode(name, Some(self.rows.clone()))?;
            polars_ensure!(array.len() == self.len(), ComputeError: "a column lacks rows");
            Ok(array)
        })
    }
}
