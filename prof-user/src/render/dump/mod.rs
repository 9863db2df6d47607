//! A capture, record by record.

pub mod names;
pub mod perfdump;
pub mod records;
