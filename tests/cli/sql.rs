//! `rowcast sql`.
