//! `rowcast keys`.
