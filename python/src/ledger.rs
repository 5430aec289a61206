//! The ledger, handed to any Arrow library through the C stream interface.

use cachereplay::figures::Export;
use cachereplay::{Analysis, Answer};
use pyo3::prelude::*;

use crate::failure::{Result, failure};

/// A row for each request, with the columns of `cachereplay export`.
///
/// Give it to `pandas.DataFrame.from_arrow`, `polars.DataFrame` or `pyarrow.table`.
#[pyclass(frozen, module = "cachereplay")]
pub struct Ledger {
    requests: usize,
    #[cfg(feature = "polars")]
    table: polars_arrow::array::StructArray,
}

impl Ledger {
    /// Reads an export back, so that the table and the file cannot differ.
    pub fn of(analysis: &Analysis<'_>) -> Result<(Ledger, Answer<Export>)> {
        let folder = tempfile::tempdir().map_err(failure)?;
        let path = folder.path().join("ledger.parquet");
        let export = analysis.export_ledger(&path)?;
        let ledger = Ledger {
            requests: export.requests,
            #[cfg(feature = "polars")]
            table: read_table(&path).map_err(failure)?,
        };
        Ok((ledger, export))
    }
}

#[pymethods]
impl Ledger {
    fn __len__(&self) -> usize {
        self.requests
    }

    fn __repr__(&self) -> String {
        format!("<cachereplay.Ledger with {} rows>", self.requests)
    }

    /// The interface lets a producer keep its own types, whatever schema is asked for.
    #[cfg(feature = "polars")]
    #[pyo3(signature = (requested_schema = None))]
    #[allow(unused_variables, reason = "callers may give it by this name")]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, pyo3::types::PyCapsule>> {
        use polars_arrow::array::Array;
        use polars_arrow::datatypes::Field;

        let field = Field::new("".into(), self.table.dtype().clone(), false);
        let batches = std::iter::once(Ok(self.table.to_boxed()));
        let stream = polars_arrow::ffi::export_iterator(Box::new(batches), field);
        pyo3::types::PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

#[cfg(feature = "polars")]
fn read_table(
    path: &std::path::Path,
) -> cachereplay::polars::error::PolarsResult<polars_arrow::array::StructArray> {
    use cachereplay::polars::prelude::{CompatLevel, ParquetReader, SchemaExt, SerReader};
    use polars_arrow::array::StructArray;
    use polars_arrow::datatypes::ArrowDataType;

    // Older readers know no string views.
    let level = CompatLevel::oldest();
    let frame = ParquetReader::new(std::fs::File::open(path)?).finish()?;
    let fields = frame.schema().to_arrow(level).into_iter_values().collect();
    let rows = frame.height();
    let columns = frame.rechunk_into_arrow(level);
    StructArray::try_new(ArrowDataType::Struct(fields), rows, columns, None)
}
