//! The library's planner, with the catalog that it borrows.

use std::path::PathBuf;

use cachereplay::{Agent, AskedTtl, Catalog, Planner as Borrowing};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

use crate::failure::{Notes, Result, failure, notes};
use crate::options::parse;

self_cell::self_cell!(
    struct WithCatalog {
        owner: Catalog,
        #[covariant]
        dependent: Borrowing,
    }
);

#[pyclass(frozen, module = "cachereplay._native")]
pub struct Planner(WithCatalog);

#[pymethods]
impl Planner {
    #[new]
    fn new(
        strategy: &str,
        provider: &str,
        layers: Option<PathBuf>,
        ttl: Option<String>,
        subagent: bool,
    ) -> Result<Planner> {
        let mut catalog = Catalog::default();
        let provider = catalog.resolve_provider(provider)?;
        let agent = if subagent {
            Agent::Subagent
        } else {
            Agent::Main
        };
        let ttl = parse::<AskedTtl>(&ttl)?;
        let planner = WithCatalog::try_new(catalog, |catalog| {
            let planner = Borrowing::new(catalog, &provider, strategy.parse()?)?
                .agent(agent)
                .marker_ttl(ttl);
            match layers {
                Some(path) => planner.layers(path),
                None => Ok(planner),
            }
        });
        Ok(Planner(planner?))
    }

    fn apply<'py>(
        &self,
        body: Bound<'py, PyAny>,
        session: Option<&str>,
    ) -> Result<(Bound<'py, PyAny>, Notes)> {
        let py = body.py();
        let body = depythonize(&body).map_err(|cause| failure(format!("the body: {cause}")))?;
        let plan = py.detach(|| self.0.borrow_dependent().apply(body, session))?;
        let body = pythonize(py, &plan.body).map_err(failure)?;
        Ok((body, notes(&plan.warnings)))
    }
}
