//! How a statement's tables spell their columns.
//!
//! DataFusion is shown columns in lower case. The members of structs are part of their type, so
//! there it is the statement that is respelled.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema};

#[derive(Default)]
pub struct Names {
    /// By the name in lower case, as are the members.
    columns: HashMap<String, String>,
    /// Each with the name of what it is in, in lower case.
    members: HashMap<String, Vec<(String, String)>>,
}

pub fn in_lower_case(schema: &Schema) -> Schema {
    let field =
        |field: &Field| Field::new(field.name().to_lowercase(), field.data_type().clone(), true);
    Schema::new(Vec::from_iter(schema.fields().iter().map(|one| field(one))))
}

impl Names {
    pub fn add(&mut self, schema: &Schema) {
        for field in schema.fields() {
            self.columns.entry(field.name().to_lowercase()).or_insert(field.name().clone());
            self.add_members(field.name(), field.data_type());
        }
    }

    fn add_members(&mut self, parent: &str, of: &DataType) {
        match of {
            DataType::Struct(members) => {
                for member in members {
                    let spellings = self.members.entry(member.name().to_lowercase()).or_default();
                    spellings.push((parent.to_lowercase(), member.name().clone()));
                    self.add_members(member.name(), member.data_type());
                }
            }
            DataType::List(item) | DataType::Map(item, _) => {
                self.add_members(parent, item.data_type())
            }
            _ => {}
        }
    }

    pub(crate) fn column(&self, lower: &str) -> Option<&str> {
        self.columns.get(lower).map(String::as_str)
    }

    /// For a name after a dot. `None` where it is rather a table's column.
    pub(crate) fn member(&self, parent: Option<&str>, typed: &str) -> Option<&str> {
        let lower = typed.to_lowercase();
        let spellings = self.members.get(&lower)?;
        let in_parent = spellings.iter().find(|(of, _)| Some(&**of) == parent);
        let in_any = || {
            let as_typed = spellings.iter().find(|(_, name)| name == typed).or(spellings.first());
            as_typed.filter(|_| parent.is_none() || self.column(&lower).is_none())
        };
        in_parent.or_else(in_any).map(|(_, name)| &**name)
    }
}
