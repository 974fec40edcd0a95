//! Columns inside structs, by the paths that [`crate::schema::path_to`] gives.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_buffer::NullBuffer;

use crate::Result;

/// With its nulls, which include those of the structs above it.
pub(crate) fn column(batch: &RecordBatch, path: &[usize]) -> (ArrayRef, Option<NullBuffer>) {
    let mut array = batch.column(path[0]);
    let mut nulls = array.logical_nulls();
    for index in &path[1..] {
        array = array.as_struct().column(*index);
        nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
    }
    (array.clone(), nulls)
}

/// The same as one array.
pub(crate) fn flattened(batch: &RecordBatch, path: &[usize]) -> Result<ArrayRef> {
    let (array, nulls) = column(batch, path);
    Ok(make_array(array.to_data().into_builder().nulls(nulls).build()?))
}
