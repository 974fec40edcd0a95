//! The AWS Glue Data Catalog, through four calls of its JSON API.
//!
//! Working on the JSON lets an update carry over every part of the definition that others set.

use async_trait::async_trait;
use aws_types::SdkConfig;
use iceberg::spec::{NestedFieldRef, PrimitiveType, Type};
use serde_json::{Value, json};

use super::{Pointer, Pointers, split_name};
use crate::aws::{Answer, Api, GLUE};
use crate::scalar::first_chars;
use crate::schema::spell_type;
use crate::{Error, Result, Table};

const MAX_TEXT: usize = 255;
const MAX_TYPE_BYTES: usize = 131_072;
/// The members of `Table` that `TableInput` shares, less those that only views have.
const INPUT_MEMBERS: [&str; 8] = [
    "Name",
    "Description",
    "Owner",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];

pub struct GluePointers {
    api: Api,
    catalog_id: Option<String>,
}

impl GluePointers {
    /// Where in the warehouse a namespace's new tables go.
    pub fn folder_of(namespace: &str) -> String {
        format!("{namespace}.db")
    }

    pub fn new(config: &SdkConfig, region: &str, catalog_id: Option<String>) -> Self {
        Self { api: Api::new(config, GLUE, region), catalog_id }
    }

    async fn call(
        &self,
        operation: &str,
        name: &str,
        mut input: Value,
        expected: &[&'static str],
    ) -> Result<Answer> {
        if let Some(id) = &self.catalog_id {
            input["CatalogId"] = json!(id);
        }
        self.api.call(operation, name, &input, expected).await
    }

    async fn create(&self, new: &Table) -> Result<bool> {
        let (database, table) = split_name(&new.name);
        let definition = json!({"Name": table, "TableType": "EXTERNAL_TABLE"});
        let input = json!({"DatabaseName": database, "TableInput": pointing_at(definition, new)});
        let expected = [
            "EntityNotFoundException",
            "AlreadyExistsException",
            "ConcurrentModificationException",
        ];
        let mut answer = self.call("CreateTable", &new.name, input.clone(), &expected).await?;
        // Only now, so that a role needs no right to create databases that already exist.
        if answer == Err(expected[0]) {
            let database_input = json!({"DatabaseInput": {"Name": database}});
            _ = self.call("CreateDatabase", database, database_input, &expected[1..]).await?;
            answer = self.call("CreateTable", &new.name, input, &expected[1..]).await?;
        }
        Ok(answer.is_ok())
    }

    async fn update(&self, old: Pointer, new: &Table) -> Result<bool> {
        let mut stored: Value = serde_json::from_str(&old.token)?;
        let version = stored["VersionId"].take();
        if !version.is_string() {
            return Err(Error::Refused(format!(
                "Glue gives no VersionId for {}, so a commit would not be atomic",
                new.name
            )));
        }
        let members = INPUT_MEMBERS.iter().map(|member| (*member, stored[member].take()));
        let mut definition: Value = members.filter(|(_, value)| !value.is_null()).collect();
        definition["Parameters"]["previous_metadata_location"] = json!(old.metadata_location);
        let input = json!({
            "DatabaseName": split_name(&new.name).0,
            "TableInput": pointing_at(definition, new),
            "VersionId": version,
            // Archived versions would reach Glue's quota within months.
            "SkipArchive": true,
        });
        let expected = ["ConcurrentModificationException", "EntityNotFoundException"];
        Ok(self.call("UpdateTable", &new.name, input, &expected).await?.is_ok())
    }
}

fn pointing_at(mut definition: Value, table: &Table) -> Value {
    definition["Parameters"]["table_type"] = json!("ICEBERG");
    definition["Parameters"]["metadata_location"] = json!(table.metadata_location);
    let descriptor = &mut definition["StorageDescriptor"];
    let earlier = descriptor["Columns"].take();
    let comments = earlier.as_array().into_iter().flatten();
    let comments =
        comments.filter_map(|column| Some((column["Name"].as_str()?, column["Comment"].as_str()?)));
    let comments: std::collections::HashMap<_, _> = comments.collect();
    let columns = table.schema().as_struct().fields().iter();
    descriptor["Columns"] = columns
        .map(|field| column(field, comments.get(&*field.name.to_lowercase()).copied()))
        .collect();
    descriptor["Location"] = json!(table.metadata.location());
    definition
}

/// Only for display: engines read the schema from the metadata file.
fn column(field: &NestedFieldRef, earlier_comment: Option<&str>) -> Value {
    let hive_type = Some(spell_type(&field.field_type, hive_primitive, str::to_owned, "array"))
        .filter(|text| text.len() <= MAX_TYPE_BYTES);
    let mut column = json!({
        "Name": field.name,
        "Type": hive_type.as_deref().unwrap_or("string"),
        "Parameters": {
            "iceberg.field.id": field.id.to_string(),
            "iceberg.field.optional": (!field.required).to_string(),
            "iceberg.field.current": "true",
        },
    });
    if let Some(comment) = field.doc.as_deref().or(earlier_comment) {
        column["Comment"] = json!(first_chars(comment, MAX_TEXT).replace(char::is_control, " "));
    }
    column
}

fn hive_primitive(of: &Type) -> String {
    use PrimitiveType::*;
    match of.as_primitive_type() {
        Some(Long) => "bigint".into(),
        Some(Timestamp | Timestamptz | TimestampNs | TimestamptzNs) => "timestamp".into(),
        Some(Time | Uuid) | None => "string".into(),
        Some(Fixed(_)) => "binary".into(),
        Some(_) => crate::schema::type_name(of),
    }
}

#[async_trait]
impl Pointers for GluePointers {
    async fn read(&self, name: &str) -> Result<Option<Pointer>> {
        let (database, table) = split_name(name);
        let input = json!({"DatabaseName": database, "Name": table});
        let Ok(reply) = self.call("GetTable", name, input, &["EntityNotFoundException"]).await?
        else {
            return Ok(None);
        };
        let location = reply["Table"]["Parameters"]["metadata_location"].as_str();
        let location = location
            .ok_or_else(|| Error::Refused(format!("Glue's {name} is not an Iceberg table")))?;
        Ok(Some(Pointer {
            metadata_location: location.into(),
            token: reply["Table"].to_string().into(),
        }))
    }

    async fn swap(&self, old: Option<Pointer>, new: &Table) -> Result<bool> {
        match old {
            Some(old) => self.update(old, new).await,
            None => self.create(new).await,
        }
    }

    fn namespace_folder(&self, namespace: &str) -> String {
        Self::folder_of(namespace)
    }
}
