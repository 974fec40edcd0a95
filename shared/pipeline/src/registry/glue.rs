//! The AWS Glue Schema Registry.

use std::sync::Arc;

use frazil_config::region_of;
use frazil_decode::SchemaId;
use frazil_table::aws::{Api, GLUE};
use serde_json::json;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{Registered, compile};
use crate::{Result, Services};

pub(super) struct Glue {
    region: String,
    services: Arc<Services>,
    api: OnceCell<Api>,
}

impl Glue {
    pub fn new(arn: &str, services: &Arc<Services>) -> Self {
        Self { region: region_of(arn).into(), services: services.clone(), api: OnceCell::new() }
    }

    pub async fn fetch(&self, id: Uuid) -> Result<Option<Registered>> {
        let api = self
            .api
            .get_or_init(async || Api::new(self.services.aws().await, GLUE, &self.region))
            .await;
        let answer = api
            .call(
                "GetSchemaVersion",
                &id.to_string(),
                &json!({"SchemaVersionId": id}),
                &["EntityNotFoundException"],
            )
            .await?;
        Ok(answer.ok().map(|version| {
            let text = |member: &str| version[member].as_str().unwrap_or_default();
            compile(SchemaId::Glue(id), text("DataFormat"), text("SchemaDefinition"), Vec::new())
        }))
    }
}
