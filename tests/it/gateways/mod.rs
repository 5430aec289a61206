//! The logs that gateways and clouds keep of their calls.
