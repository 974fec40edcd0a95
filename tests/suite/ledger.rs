//! One contract for both of the ledger's stores, and how DynamoDB's meets failures.

use std::sync::Arc;

use frazil_ledger::store::{DynamoDbStore, Item, Key, Put, SqliteStore, Store};
use frazil_ledger::{Ledger, format};
use frazil_pipeline::connect_aws;
use frazil_table::Error;
use frazil_tests::proxy::{Fate, Proxy};
use frazil_tests::{assert_mentions, aws, service, unique_name};
use futures::future::join_all;
use serde_json::Value;

fn key(name: impl ToString) -> Key {
    Key { group: "g".into(), name: name.to_string() }
}

fn put(name: impl ToString, expected: Option<u64>, version: u64) -> Put {
    Put { item: Item { key: key(name), version, body: format!("version {version}") }, expected }
}

async fn versions(store: &dyn Store, names: &[&str]) -> Vec<Option<u64>> {
    let items = store.get(&Vec::from_iter(names.iter().map(key))).await.unwrap();
    items.into_iter().map(|item| Some(item?.version)).collect()
}

async fn keeps_the_contract(store: Arc<dyn Store>) {
    writes_are_conditional_and_atomic(&*store).await;
    one_of_many_racers_wins(&*store).await;
    lists_page_in_order(&*store).await;

    let newer = Item {
        key: Key { group: "control/n.t".into(), name: "control".into() },
        version: 1,
        body: r#"{"v":99}"#.into(),
    };
    assert!(store.put_all(vec![Put { item: newer, expected: None }]).await.unwrap());
    assert_mentions(
        Ledger::new(store, "n.t").control().await.unwrap_err(),
        &["format 99", "upgrade"],
    );
}

async fn writes_are_conditional_and_atomic(store: &dyn Store) {
    assert!(store.put_all(vec![put("a", None, u64::MAX), put("b", None, 2)]).await.unwrap());
    for stale in [put("a", None, 3), put("a", Some(2), 3), put("absent", Some(2), 3)] {
        assert!(
            !store.put_all(vec![put("b", Some(2), 3), put("c", None, 3), stale]).await.unwrap()
        );
    }
    assert_eq!(versions(store, &["c", "b", "a"]).await, [None, Some(2), Some(u64::MAX)]);
    assert!(store.put_all(vec![put("a", Some(u64::MAX), 4)]).await.unwrap());
    assert_eq!(store.get(&[key("a")]).await.unwrap(), [Some(put("a", None, 4).item)]);
    store.delete(vec![key("a"), key("b"), key("absent")]).await.unwrap();
    assert_eq!(versions(store, &["a", "b"]).await, [None, None]);
}

async fn one_of_many_racers_wins(store: &dyn Store) {
    let outcomes =
        join_all((0..20).map(|racer| store.put_all(vec![put("prize", None, racer)]))).await;
    let winners: Vec<_> = (0..)
        .zip(outcomes)
        .filter(|(_, won)| matches!(won, Ok(true)))
        .map(|(racer, _)| Some(racer))
        .collect();
    assert_eq!(versions(store, &["prize"]).await, winners);
    store.delete(vec![key("prize")]).await.unwrap();
}

async fn lists_page_in_order(store: &dyn Store) {
    let names: Vec<_> = (0..100).map(|number| format!("{number:03}")).collect();
    assert!(
        store.put_all(names.iter().rev().map(|name| put(name, None, 1)).collect()).await.unwrap()
    );
    let mut listed: Vec<String> = Vec::new();
    loop {
        let page = store.list("g", listed.last().map(String::as_str), 30).await.unwrap();
        assert!(page.items.len() <= 30);
        listed.extend(page.items.into_iter().map(|item| item.key.name));
        if !page.more {
            break;
        }
    }
    assert_eq!(listed, names);
    assert!(store.list("other", None, 30).await.unwrap().items.is_empty());
    store.delete(names.iter().map(key).collect()).await.unwrap();
    assert!(store.list("g", None, usize::MAX).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    keeps_the_contract(Arc::new(SqliteStore::open(&folder.path().join("new/ledger.db")).unwrap()))
        .await;
}

#[tokio::test]
async fn dynamodb_keeps_the_contract() {
    let table = unique_name();
    aws::create_ledger_table(&table).await;
    let store = DynamoDbStore::new(&connect_aws().await, &service("AWS_REGION"), &table);
    keeps_the_contract(Arc::new(store)).await;
}

/// A store with a new table, whose first requests meet these fates. Also gives their bodies.
async fn troubled(fates: Vec<Fate>) -> (DynamoDbStore, impl Fn() -> Vec<Value>) {
    let (table, mut fates, usual) = (unique_name(), fates.into_iter(), connect_aws().await);
    aws::create_ledger_table(&table).await;
    let (sender, bodies) = std::sync::mpsc::channel();
    let proxy = Proxy::inspecting("AWS_ENDPOINT_URL_DYNAMODB", move |_, request| {
        assert_eq!(request.headers()["content-type"], "application/x-amz-json-1.0");
        sender.send(serde_json::from_slice(request.body()).unwrap()).unwrap();
        fates.next().unwrap_or(Fate::Pass)
    })
    .await;
    let config = aws_types::SdkConfig::builder()
        .endpoint_url(proxy.setting().1)
        .credentials_provider(usual.credentials_provider().unwrap());
    let take_bodies = move || {
        // Keeps the proxy running for as long as this closure lives.
        let _proxy = &proxy;
        bodies.try_iter().collect()
    };
    (DynamoDbStore::new(&config.build(), &service("AWS_REGION"), &table), take_bodies)
}

const THROTTLED: Fate = Fate::Answer(
    400,
    r#"{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}"#,
);

#[tokio::test]
async fn a_transaction_is_repeated_under_one_token_and_the_next_has_another() {
    let busy = r#"{"__type":"com.amazonaws.dynamodb.v20120810#TransactionInProgressException"}"#;
    let (store, bodies) = troubled(vec![Fate::LoseReply, Fate::Answer(400, busy)]).await;
    assert!(store.put_all(vec![put("a", None, 1)]).await.unwrap());
    assert!(!store.put_all(vec![put("a", None, 1)]).await.unwrap());
    let tokens = Vec::from_iter(bodies().iter().map(|body| body["ClientRequestToken"].clone()));
    assert_eq!(
        Vec::from_iter(tokens.iter().map(|token| *token == tokens[0])),
        [true, true, true, false]
    );
}

#[tokio::test]
async fn a_request_is_tried_four_times_unless_it_is_refused() {
    let denied = r#"{"__type":"com.amazon.coral.service#AccessDeniedException","Message":"no"}"#;
    let fates = vec![
        Fate::Answer(500, ""),
        Fate::LoseReply,
        THROTTLED,
        THROTTLED,
        Fate::Answer(400, denied),
    ];
    let (store, bodies) = troubled(fates).await;
    let keys = [key("a")];
    assert!(matches!(store.get(&keys).await, Err(Error::Unavailable(_))));
    assert_eq!(bodies().len(), 4);
    let Err(Error::Refused(why)) = store.get(&keys).await else { panic!("not refused") };
    assert_mentions(why, &["DynamoDB BatchGetItem on table", "AccessDeniedException"]);
    assert_eq!(bodies().len(), 1);
}

#[tokio::test]
async fn a_request_with_expired_credentials_is_signed_again() {
    let expired = r#"{"__type":"com.amazon.coral.service#ExpiredTokenException"}"#;
    let (store, bodies) = troubled(vec![Fate::Answer(400, expired)]).await;
    assert_eq!((versions(&store, &["a"]).await, bodies().len()), (vec![None], 2));
}

#[tokio::test]
async fn another_servers_success_is_neither_a_write_nor_an_empty_ledger() {
    let (store, _proxy) = troubled(vec![Fate::Answer(200, "<html></html>"); 8]).await;
    assert_mentions(store.put_all(vec![put("a", None, 1)]).await.unwrap_err(), &["not DynamoDB's"]);
    assert_mentions(store.list("g", None, 1).await.err().unwrap(), &["not DynamoDB's"]);
}

#[tokio::test]
async fn what_a_batch_leaves_unprocessed_is_sent_again() {
    let read = r#"{"Responses":{"t":[{"pk":{"S":"g"},"sk":{"S":"a"},"version":{"N":"7"},"body":{"S":""}}]},
        "UnprocessedKeys":{"t":{"Keys":[{"pk":{"S":"g"},"sk":{"S":"b"}}]}}}"#;
    let deleted =
        r#"{"UnprocessedItems":{"t":[{"DeleteRequest":{"Key":{"pk":{"S":"g"},"sk":{"S":"b"}}}}]}}"#;
    let fates = vec![Fate::Pass, Fate::Answer(200, read), Fate::Pass, Fate::Answer(200, deleted)];
    let (store, bodies) = troubled(fates).await;
    assert!(store.put_all(vec![put("a", None, 1), put("b", None, 2)]).await.unwrap());
    assert_eq!(versions(&store, &["a", "b"]).await, [Some(7), Some(2)]);
    assert_mentions(&bodies()[2], &[r#""ConsistentRead":true"#]);
    store.delete(vec![key("a"), key("b")]).await.unwrap();
    assert_eq!(versions(&store, &["a", "b"]).await, [Some(1), None]);
}

#[tokio::test]
async fn a_missing_table_is_named_with_what_creates_it() {
    let store = DynamoDbStore::new(&connect_aws().await, &service("AWS_REGION"), "absent");
    let Err(Error::Refused(why)) = store.get(&[key("a")]).await else { panic!("not refused") };
    assert_mentions(why, &["table absent", "`terraform apply` creates it"]);
}

#[test]
fn a_cursor_is_stored_as_documented() {
    let text = r#"{"v":1,"progress":{"spans":"0-9,500","origin":0,"newest":5,"first":[0,1],"last":[500,2]},"sequence":7,"link":500}"#;
    let cursor: frazil_ledger::Cursor = format::decode("a cursor", text.as_bytes()).unwrap();
    assert_eq!((cursor.progress.spans.count(), format::encode(&cursor)), (11, text.into()));
}
