//! The ledger in a DynamoDB table whose keys are the strings `pk` and `sk`.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::config::http::HttpResponse;
use aws_sdk_dynamodb::error::SdkError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{
    self, AttributeValue, CancellationReason, DeleteRequest, KeysAndAttributes, TransactWriteItem,
    WriteRequest,
};
use aws_types::SdkConfig;
use frazil_table::{Error, Result, aws, in_parallel};

use super::{Item, Key, Page, Put, Store};

const MAX_BATCH_WRITES: usize = 25;
/// The waits before each try of a batch that DynamoDB left partly unprocessed.
const BATCH_WAITS_MS: [u64; 7] = [0, 25, 50, 100, 200, 400, 800];

type Attributes = HashMap<String, AttributeValue>;

pub struct DynamoDbStore {
    client: aws_sdk_dynamodb::Client,
    table: String,
}

impl DynamoDbStore {
    pub fn new(config: &SdkConfig, table: &str) -> Self {
        Self { client: aws_sdk_dynamodb::Client::new(config), table: table.into() }
    }

    fn action(&self, operation: &str) -> String {
        format!("DynamoDB {operation} on table {}", self.table)
    }

    fn failure<E: std::error::Error + 'static>(
        &self,
        operation: &str,
    ) -> impl Fn(SdkError<E, HttpResponse>) -> Error {
        move |error| match aws::failure(&self.action(operation), &error) {
            Error::Refused(why) if why.contains("ResourceNotFound") => {
                Error::Refused(format!("{why}. `terraform apply` creates it"))
            }
            other => other,
        }
    }

    fn throttled(&self, operation: &str) -> Error {
        Error::Unavailable(format!("{}: throttled", self.action(operation)))
    }

    fn conditional_put(&self, Put { item, expected }: Put) -> TransactWriteItem {
        let mut attributes = key_attributes(&item.key);
        attributes.insert("version".into(), AttributeValue::N(item.version.to_string()));
        attributes.insert("body".into(), AttributeValue::S(item.body));
        let put = types::Put::builder().table_name(&self.table).set_item(Some(attributes));
        let put = match expected {
            Some(version) => put
                .condition_expression("version = :version")
                .expression_attribute_values(":version", AttributeValue::N(version.to_string())),
            None => put.condition_expression("attribute_not_exists(pk)"),
        };
        TransactWriteItem::builder().put(put.build().expect("has a table and an item")).build()
    }

    fn cancellation(&self, reasons: &[CancellationReason]) -> Result<bool> {
        let has = |code| reasons.iter().find(|reason| reason.code() == Some(code));
        if has("ConditionalCheckFailed").is_some() {
            return Ok(false);
        }
        let action = self.action("TransactWriteItems");
        if let Some(invalid) = has("ValidationError") {
            return Err(Error::Refused(format!(
                "{action}: {}",
                invalid.message().unwrap_or_default()
            )));
        }
        // Throttling, or another transaction on the same item. The SDK retries neither.
        let code = reasons.iter().filter_map(CancellationReason::code).find(|code| *code != "None");
        Err(Error::Unavailable(format!("{action}: {}", code.unwrap_or("cancelled"))))
    }

    async fn delete_batch(&self, keys: &[Key]) -> Result<()> {
        let request = |key| {
            let delete = DeleteRequest::builder()
                .set_key(Some(key_attributes(key)))
                .build()
                .expect("has a key");
            WriteRequest::builder().delete_request(delete).build()
        };
        let mut requests: Vec<_> = keys.iter().map(request).collect();
        for wait in BATCH_WAITS_MS {
            pause(wait).await;
            let reply =
                self.client.batch_write_item().request_items(&self.table, requests).send().await;
            let unprocessed = reply.map_err(self.failure("BatchWriteItem"))?.unprocessed_items;
            requests =
                unprocessed.into_iter().flatten().flat_map(|(_, requests)| requests).collect();
            if requests.is_empty() {
                return Ok(());
            }
        }
        Err(self.throttled("BatchWriteItem"))
    }
}

/// Even a sleep of no time waits for the timer's next tick.
async fn pause(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}

fn key_attributes(key: &Key) -> Attributes {
    [("pk", &key.group), ("sk", &key.name)]
        .map(|(name, text)| (name.into(), AttributeValue::S(text.clone())))
        .into()
}

fn item(attributes: Attributes) -> Result<Item> {
    let text = |name: &str| attributes.get(name)?.as_s().ok().cloned();
    let read = || {
        let version = attributes.get("version")?.as_n().ok()?.parse().ok()?;
        Some(Item {
            key: Key { group: text("pk")?, name: text("sk")? },
            version,
            body: text("body")?,
        })
    };
    read().ok_or_else(|| {
        Error::Invalid(format!(
            "the ledger has an item under {:?} that Frazil did not write",
            text("pk")
        ))
    })
}

#[async_trait]
impl Store for DynamoDbStore {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        let mut wanted: Vec<_> = keys.iter().map(key_attributes).collect();
        let mut found = HashMap::new();
        for wait in BATCH_WAITS_MS {
            pause(wait).await;
            let request = KeysAndAttributes::builder()
                .set_keys(Some(wanted))
                .consistent_read(true)
                .build()
                .expect("has keys");
            let reply =
                self.client.batch_get_item().request_items(&self.table, request).send().await;
            let reply = reply.map_err(self.failure("BatchGetItem"))?;
            for attributes in reply.responses.into_iter().flatten().flat_map(|(_, items)| items) {
                let item = item(attributes)?;
                found.insert(item.key.clone(), item);
            }
            wanted = reply
                .unprocessed_keys
                .into_iter()
                .flatten()
                .flat_map(|(_, rest)| rest.keys)
                .collect();
            if wanted.is_empty() {
                return Ok(keys.iter().map(|key| found.remove(key)).collect());
            }
        }
        Err(self.throttled("BatchGetItem"))
    }

    async fn put_all(&self, puts: Vec<Put>) -> Result<bool> {
        let items = puts.into_iter().map(|put| self.conditional_put(put)).collect();
        let Err(error) =
            self.client.transact_write_items().set_transact_items(Some(items)).send().await
        else {
            return Ok(true);
        };
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                self.cancellation(cancelled.cancellation_reasons())
            }
            Some(TransactWriteItemsError::TransactionInProgressException(_)) => {
                Err(Error::Unavailable(format!(
                    "{}: still in progress",
                    self.action("TransactWriteItems")
                )))
            }
            _ => Err(self.failure("TransactWriteItems")(error)),
        }
    }

    async fn list(&self, group: &str, after: Option<&str>, limit: usize) -> Result<Page> {
        let query = self
            .client
            .query()
            .table_name(&self.table)
            .consistent_read(true)
            .key_condition_expression("pk = :group")
            .expression_attribute_values(":group", AttributeValue::S(group.into()))
            .set_exclusive_start_key(
                after.map(|name| key_attributes(&Key { group: group.into(), name: name.into() })),
            )
            .set_limit(i32::try_from(limit).ok());
        let reply = query.send().await.map_err(self.failure("Query"))?;
        let more = reply.last_evaluated_key.is_some();
        Ok(Page {
            items: reply.items.into_iter().flatten().map(item).collect::<Result<_>>()?,
            more,
        })
    }

    async fn delete(&self, keys: Vec<Key>) -> Result<()> {
        in_parallel(keys.chunks(MAX_BATCH_WRITES).map(|keys| self.delete_batch(keys)))
            .await
            .map(drop)
    }
}
