//! JSON objects into columns, with no value tree between.

pub(crate) mod abreast;
pub(crate) mod infer;
pub(crate) mod keys;
pub(crate) mod number;
pub(crate) mod quoted;
pub(crate) mod scalar;
pub(crate) mod scanner;
mod usual;
pub(crate) mod walk;
mod words;
