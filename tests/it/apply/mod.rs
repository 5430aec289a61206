//! The planner, on whole strategies.
