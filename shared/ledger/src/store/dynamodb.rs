//! The ledger in a DynamoDB table whose keys are the strings `pk` and `sk`.
//!
//! Ingest makes two requests for each batch, and the SDK's layers would add to the CPU time of each.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_types::SdkConfig;
use aws_types::origin::Origin;
use frazil_table::aws::{Api, DYNAMODB, exception};
use frazil_table::http::Reply;
use frazil_table::{Error, Result, in_parallel};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Item, Key, Page, Put, Store};

const MAX_BATCH_WRITES: usize = 25;
/// The waits before each try of a batch that DynamoDB left partly unprocessed.
const BATCH_WAITS_MS: [u64; 7] = [0, 25, 50, 100, 200, 400, 800];
/// The longest waits before each try of a request that fails for the moment. The last repeats.
const RETRY_WAITS_MS: [u64; 4] = [0, 100, 500, 2000];
const CANCELLED: &str = "TransactionCanceledException";

pub struct DynamoDbStore {
    api: Api,
    table: String,
    /// As `AWS_MAX_ATTEMPTS` or a profile says.
    max_attempts: usize,
}

impl DynamoDbStore {
    pub fn new(config: &SdkConfig, region: &str, table: &str) -> Self {
        let is_chosen = [Origin::shared_environment_variable(), Origin::shared_profile_file()]
            .contains(&config.get_origin("retry_config"));
        let retries = config.retry_config().filter(|_| is_chosen);
        Self {
            api: Api::new(config, DYNAMODB, region),
            table: table.into(),
            max_attempts: retries
                .map_or(RETRY_WAITS_MS.len(), |retries| retries.max_attempts() as usize),
        }
    }

    fn action(&self, operation: &str) -> String {
        format!("DynamoDB {operation} on table {}", self.table)
    }

    /// The body of a success or of a cancelled transaction. The request must bear repeating.
    async fn call(&self, operation: &str, input: &Value) -> Result<Value> {
        let (action, mut attempts) = (self.action(operation), 0);
        loop {
            let longest_wait = RETRY_WAITS_MS[attempts.min(RETRY_WAITS_MS.len() - 1)];
            pause(fastrand::u64(..=longest_wait)).await;
            attempts += 1;
            let reply = self.api.post(&action, operation, input).await;
            let has_expired = reply.as_ref().is_ok_and(Reply::has_expired_token);
            let outcome = reply.and_then(|reply| body_of(&reply, &action));
            let may_pass = has_expired || matches!(outcome, Err(Error::Unavailable(_)));
            if !may_pass || attempts >= self.max_attempts {
                return outcome;
            }
        }
    }

    /// Calls until no request is left `unprocessed`, and gives each reply. `entry` makes the
    /// table's entry in `RequestItems`.
    async fn batch(
        &self,
        operation: &str,
        mut requests: Vec<Value>,
        entry: fn(Vec<Value>) -> Value,
        unprocessed: fn(&Value) -> &Value,
    ) -> Result<Vec<Value>> {
        let mut replies = Vec::new();
        for wait in BATCH_WAITS_MS {
            pause(wait).await;
            let mut input = json!({});
            input["RequestItems"][&self.table] = entry(requests);
            let reply = self.call(operation, &input).await?;
            requests = list(unprocessed(&reply)).into();
            replies.push(reply);
            if requests.is_empty() {
                return Ok(replies);
            }
        }
        Err(Error::Unavailable(format!("{}: throttled", self.action(operation))))
    }

    fn conditional_put(&self, Put { item, expected }: Put) -> Value {
        let mut attributes = key_attributes(&item.key);
        attributes["version"] = number(item.version);
        attributes["body"] = json!({"S": item.body});
        let mut put = json!({"TableName": self.table});
        put["Item"] = attributes;
        put["ConditionExpression"] = match expected {
            Some(version) => {
                put["ExpressionAttributeValues"][":version"] = number(version);
                "version = :version".into()
            }
            None => "attribute_not_exists(pk)".into(),
        };
        Value::from_iter([("Put", put)])
    }

    fn cancellation(&self, reasons: &[Value]) -> Result<bool> {
        let has = |code| reasons.iter().find(|reason| reason["Code"] == code);
        if has("ConditionalCheckFailed").is_some() {
            return Ok(false);
        }
        let action = self.action("TransactWriteItems");
        if let Some(invalid) = has("ValidationError") {
            let message = invalid["Message"].as_str().unwrap_or_default();
            return Err(Error::Refused(format!("{action}: {message}")));
        }
        // Throttling, or another transaction on the same item. The caller decides again.
        let mut codes = reasons.iter().filter_map(|reason| reason["Code"].as_str());
        let code = codes.find(|code| *code != "None").unwrap_or("cancelled");
        Err(Error::Unavailable(format!("{action}: {code}")))
    }

    async fn delete_batch(&self, keys: &[Key]) -> Result<()> {
        let request = |key| json!({"DeleteRequest": {"Key": key_attributes(key)}});
        let requests = keys.iter().map(request).collect();
        self.batch("BatchWriteItem", requests, Value::Array, |reply| {
            of_the_table(&reply["UnprocessedItems"])
        })
        .await
        .map(drop)
    }
}

fn body_of(reply: &Reply, action: &str) -> Result<Value> {
    let body = reply.json();
    let exception = exception(&body);
    if reply.succeeded() && body.is_object() || exception == Some(CANCELLED) {
        return Ok(body);
    }
    Err(match (exception, reply.failure(action)) {
        (Some("TransactionInProgressException"), _) => {
            Error::Unavailable(format!("{action}: still in progress"))
        }
        (Some("ResourceNotFoundException"), why) => {
            Error::Refused(format!("{why}. `terraform apply` creates it"))
        }
        (_, why) if reply.succeeded() => {
            Error::Unavailable(format!("{why}, but the reply is not DynamoDB's"))
        }
        (_, why) => why,
    })
}

/// Even a sleep of no time waits for the timer's next tick.
async fn pause(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}

/// The one entry of a map by table, or null.
fn of_the_table(map: &Value) -> &Value {
    map.as_object().and_then(|tables| tables.values().next()).unwrap_or(&Value::Null)
}

/// An empty one may be left out.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(number: u64) -> Value {
    json!({"N": number.to_string()})
}

fn key_attributes(key: &Key) -> Value {
    json!({"pk": {"S": key.group}, "sk": {"S": key.name}})
}

fn item(attributes: &Value) -> Result<Item> {
    let text = |name: &str| attributes[name]["S"].as_str().map(String::from);
    let read = || {
        let version = attributes["version"]["N"].as_str()?.parse().ok()?;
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
        let wanted = keys.iter().map(key_attributes).collect();
        let entry = |keys| {
            Value::from_iter([("ConsistentRead", true.into()), ("Keys", Value::Array(keys))])
        };
        let replies = self
            .batch("BatchGetItem", wanted, entry, |reply| {
                &of_the_table(&reply["UnprocessedKeys"])["Keys"]
            })
            .await?;
        let mut found = HashMap::new();
        for attributes in replies.iter().flat_map(|reply| list(of_the_table(&reply["Responses"]))) {
            let item = item(attributes)?;
            found.insert(item.key.clone(), item);
        }
        Ok(keys.iter().map(|key| found.remove(key)).collect())
    }

    async fn put_all(&self, puts: Vec<Put>) -> Result<bool> {
        // With the token, a repeat of a transaction that has succeeded does too.
        let mut input = json!({"ClientRequestToken": Uuid::new_v4()});
        input["TransactItems"] = puts.into_iter().map(|put| self.conditional_put(put)).collect();
        let reply = self.call("TransactWriteItems", &input).await?;
        match exception(&reply) {
            Some(_) => self.cancellation(list(&reply["CancellationReasons"])),
            None => Ok(true),
        }
    }

    async fn list(&self, group: &str, after: Option<&str>, limit: usize) -> Result<Page> {
        let mut input = json!({
            "TableName": self.table,
            "ConsistentRead": true,
            "KeyConditionExpression": "pk = :group",
            "ExpressionAttributeValues": {":group": {"S": group}},
        });
        if let Some(name) = after {
            input["ExclusiveStartKey"] =
                key_attributes(&Key { group: group.into(), name: name.into() });
        }
        if let Ok(limit) = i32::try_from(limit) {
            input["Limit"] = limit.into();
        }
        let reply = self.call("Query", &input).await?;
        Ok(Page {
            items: list(&reply["Items"]).iter().map(item).collect::<Result<_>>()?,
            more: !reply["LastEvaluatedKey"].is_null(),
        })
    }

    async fn delete(&self, keys: Vec<Key>) -> Result<()> {
        in_parallel(keys.chunks(MAX_BATCH_WRITES).map(|keys| self.delete_batch(keys)))
            .await
            .map(drop)
    }
}
