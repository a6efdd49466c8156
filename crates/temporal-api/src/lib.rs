//! Temporal's messages.
