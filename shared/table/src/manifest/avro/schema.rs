//! Pieces of a schema, as JSON text.

pub const INT: &str = r#""int""#;
pub const LONG: &str = r#""long""#;
pub const BOOLEAN: &str = r#""boolean""#;
pub const STRING: &str = r#""string""#;
pub const BYTES: &str = r#""bytes""#;

pub fn required(id: i32, name: &str, of: &str) -> String {
    format!(r#"{{"name":"{name}","type":{of},"field-id":{id}}}"#)
}

pub fn optional(id: i32, name: &str, of: &str) -> String {
    format!(r#"{{"name":"{name}","type":["null",{of}],"default":null,"field-id":{id}}}"#)
}

pub fn record(name: &str, fields: &[String]) -> String {
    format!(r#"{{"type":"record","name":"{name}","fields":[{}]}}"#, fields.join(","))
}

pub fn list(element_id: i32, of: &str) -> String {
    format!(r#"{{"type":"array","items":{of},"element-id":{element_id}}}"#)
}

/// A map from field ids. The value's id follows the key's.
pub fn map(key_id: i32, of: &str) -> String {
    let fields = [required(key_id, "key", INT), required(key_id + 1, "value", of)];
    let pair = record(&format!("k{key_id}_v{}", key_id + 1), &fields);
    format!(r#"{{"type":"array","items":{pair},"logicalType":"map"}}"#)
}
