//! Turns filled columns into Arrow arrays.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Fields};

use super::{Column, Values, VarBytes};

impl Column {
    fn null_buffer(&self) -> Option<NullBuffer> {
        self.nulls.first()?;
        let mut valid = BooleanBufferBuilder::new(self.len);
        for nulls in &self.nulls {
            valid.append_n(nulls.start - valid.len(), true);
            valid.append_n(nulls.len(), false);
        }
        valid.append_n(self.len - valid.len(), true);
        Some(NullBuffer::new(valid.finish()))
    }

    fn finish(mut self, len: usize, data_type: &DataType) -> ArrayRef {
        self.skip_to(len);
        let nulls = self.null_buffer();
        let offsets = |offsets: Vec<i32>| OffsetBuffer::new(offsets.into());
        match (self.values, data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(values.into(), nulls)),
            (Values::Int(values), _) => primitive::<Int32Type>(values, nulls, data_type),
            (Values::Long(values), _) => primitive::<Int64Type>(values, nulls, data_type),
            (Values::Float(values), _) => primitive::<Float32Type>(values, nulls, data_type),
            (Values::Double(values), _) => primitive::<Float64Type>(values, nulls, data_type),
            (Values::Decimal { values, .. }, _) => {
                primitive::<Decimal128Type>(values, nulls, data_type)
            }
            (Values::Date(values), _) => primitive::<Date32Type>(values, nulls, data_type),
            (Values::Time(values), _) => {
                primitive::<Time64MicrosecondType>(values, nulls, data_type)
            }
            (Values::Timestamp { values, in_nanos: true, .. }, _) => {
                primitive::<TimestampNanosecondType>(values, nulls, data_type)
            }
            (Values::Timestamp { values, .. }, _) => {
                primitive::<TimestampMicrosecondType>(values, nulls, data_type)
            }
            (Values::String(text), _) => Arc::new(strings(text, nulls)),
            (Values::Binary(bytes), _) => {
                let offsets = OffsetBuffer::new(bytes.offsets.into_iter().map(i64::from).collect());
                Arc::new(LargeBinaryArray::new(offsets, bytes.data.into(), nulls))
            }
            (Values::Uuid(data) | Values::Fixed { data, .. }, DataType::FixedSizeBinary(width)) => {
                Arc::new(FixedSizeBinaryArray::new(*width, data.into(), nulls))
            }
            (Values::Struct(members), DataType::Struct(fields)) => {
                Arc::new(structure(members.columns, len, fields, nulls))
            }
            (Values::List(mut list), DataType::List(element)) => {
                let items = list.items();
                let elements = list.columns.remove(0).finish(items, element.data_type());
                Arc::new(ListArray::new(element.clone(), offsets(list.offsets), elements, nulls))
            }
            (Values::Map(map), DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let items = map.items();
                let entries = structure(map.columns, items, fields, None);
                Arc::new(MapArray::new(entry.clone(), offsets(map.offsets), entries, nulls, false))
            }
            _ => unreachable!("the Arrow fields are made from the same Iceberg fields"),
        }
    }
}

pub(crate) fn finish_all(columns: Vec<Column>, len: usize, fields: &Fields) -> Vec<ArrayRef> {
    columns
        .into_iter()
        .zip(fields)
        .map(|(column, field)| column.finish(len, field.data_type()))
        .collect()
}

fn structure(
    columns: Vec<Column>,
    len: usize,
    fields: &Fields,
    nulls: Option<NullBuffer>,
) -> StructArray {
    StructArray::try_new_with_length(fields.clone(), finish_all(columns, len, fields), nulls, len)
        .expect("records that lack a required member are rejected")
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

/// Checking each slot again would take a sparse table as long as reading its JSON did.
fn strings(text: VarBytes, nulls: Option<NullBuffer>) -> StringArray {
    assert!(i32::try_from(text.data.len()).is_ok(), "a batch's text is under 2 GiB");
    // SAFETY: each offset is the length that the data had then, and a string column is given only
    // whole texts that are UTF-8. There is an offset for each of the slots that `nulls` has.
    let strings = unsafe {
        let offsets = OffsetBuffer::new_unchecked(text.offsets.into());
        StringArray::new_unchecked(offsets, text.data.into(), nulls)
    };
    debug_assert!(strings.to_data().validate_full().is_ok());
    strings
}
