//! Writer schemas by id, fetched once for the life of the process.

mod confluent;
mod glue;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use frazil_config::{Format, RegistryKind};
use frazil_decode::{SchemaId, WriterSchema};
use frazil_table::in_parallel;

use self::confluent::Confluent;
use self::glue::Glue;
use crate::{Result, Services};

/// A schema with its format, or why the id gives none that can be used.
pub type Registered = std::result::Result<(Format, WriterSchema), String>;

/// Those of one batch.
pub type Schemas = BTreeMap<SchemaId, Arc<Registered>>;

pub struct Registry {
    pub address: String,
    client: Client,
    /// An id that the registry does not know is not kept: it may know it soon.
    known: Mutex<Schemas>,
}

enum Client {
    Confluent(Box<Confluent>),
    Glue(Box<Glue>),
}

impl Registry {
    pub fn new(config: &frazil_config::Registry, services: &Arc<Services>) -> Self {
        let client = match &config.kind {
            RegistryKind::Confluent { url } => {
                Client::Confluent(Confluent::new(url, config, services).into())
            }
            RegistryKind::Glue { arn } => Client::Glue(Glue::new(arn, services).into()),
        };
        Self { address: config.address().into(), client, known: Mutex::default() }
    }

    /// Fails only for what is wrong with the registry, and never for an id.
    pub async fn resolve(&self, ids: BTreeSet<SchemaId>) -> Result<Schemas> {
        let lookups =
            ids.into_iter().map(async |id| self.resolve_one(id).await.map(|schema| (id, schema)));
        Ok(in_parallel(lookups).await?.into_iter().collect())
    }

    async fn resolve_one(&self, id: SchemaId) -> Result<Arc<Registered>> {
        if let Some(schema) = self.known.lock().expect("not poisoned").get(&id) {
            return Ok(schema.clone());
        }
        let found = match (&self.client, id) {
            (Client::Confluent(client), SchemaId::Confluent(id)) => client.fetch(id).await?,
            (Client::Glue(client), SchemaId::Glue(id)) => client.fetch(id).await?,
            _ => return Ok(Arc::new(Err("its header is that of another kind of registry".into()))),
        };
        let Some(schema) = found.map(Arc::new) else {
            return Ok(Arc::new(Err(format!("the registry has no schema {id}"))));
        };
        self.known.lock().expect("not poisoned").insert(id, schema.clone());
        Ok(schema)
    }

    /// Asks for an id that no schema has, which needs the same rights as any other.
    pub async fn probe(&self) -> Result<()> {
        let id = match self.client {
            Client::Confluent(_) => SchemaId::Confluent(i32::MAX as u32),
            Client::Glue(_) => SchemaId::Glue(uuid::Uuid::nil()),
        };
        self.resolve_one(id).await.map(drop)
    }
}

/// `references` are by name, each after those that it refers to itself.
fn compile(id: SchemaId, kind: &str, text: &str, references: Vec<(String, String)>) -> Registered {
    let compiled = match kind {
        "AVRO" => {
            WriterSchema::avro(text, &Vec::from_iter(references.iter().map(|(_, text)| &**text)))
                .map(|schema| (Format::Avro, schema))
        }
        "PROTOBUF" => WriterSchema::protobuf(text, references.into_iter().collect(), None)
            .map(|schema| (Format::Protobuf, schema)),
        _ => Err(format!("it is of type {kind}, for which the format is \"json\"")),
    };
    compiled.map_err(|why| format!("schema {id} cannot be used: {why}"))
}
