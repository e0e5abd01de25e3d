//! What a patch, command, statement, plan or address does. Nothing here does I/O.
//!
//! Every analysis says what it did not understand, and none of them calls anything safe.

pub mod address;
pub mod patch;
pub mod quote;
