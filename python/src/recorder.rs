//! The library's request log, and the calls that go into it.

use std::panic::catch_unwind;
use std::path::PathBuf;

use cachereplay::Time;
use pyo3::prelude::*;

use crate::failure::{Result, failure};

type Headers = Vec<(String, String)>;

/// A call that has been sent. Times are Unix times in seconds.
#[pyclass(frozen, module = "cachereplay._native")]
pub struct Exchange(cachereplay::Exchange);

#[pymethods]
impl Exchange {
    #[new]
    fn new(
        url: &str,
        start: f64,
        headers: Headers,
        body: &[u8],
        session: Option<&str>,
    ) -> Exchange {
        let mut exchange = cachereplay::Exchange::new(url, time(start), body);
        for (name, value) in &headers {
            exchange = exchange.request_header(name, value);
        }
        Exchange(match session {
            Some(name) => exchange.session(name),
            None => exchange,
        })
    }

    #[getter]
    fn session(&self) -> Option<&str> {
        self.0.session_name()
    }
}

#[pyclass(frozen, module = "cachereplay._native")]
pub struct RequestLog(cachereplay::RequestLog);

#[pymethods]
impl RequestLog {
    #[new]
    fn new(path: PathBuf, text: bool) -> Result<RequestLog> {
        let log = cachereplay::RequestLog::create(path)?;
        Ok(RequestLog(log.keep_text(text)))
    }

    /// Adds a call with its response, and the times of that response's first and last byte.
    fn write(
        &self,
        py: Python<'_>,
        sent: &Exchange,
        status: u16,
        headers: Headers,
        body: &[u8],
        times: Option<(f64, f64)>,
    ) -> Result<()> {
        py.detach(|| {
            let mut exchange = sent.0.clone().response(status, body);
            for (name, value) in &headers {
                exchange = exchange.response_header(name, value);
            }
            if let Some((first, last)) = times {
                exchange = exchange.first_byte(time(first)).end(time(last));
            }
            // A panic would reach Python as an exception that `except Exception` lets through.
            catch_unwind(|| self.0.write(exchange))
                .map_err(|_| failure("the recorder failed"))??;
            Ok(())
        })
    }
}

fn time(seconds: f64) -> Time {
    Time::from_unix_millis((seconds * 1e3) as i64)
}
