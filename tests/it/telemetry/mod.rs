//! Spans and events, as tracing tools record and export them.
