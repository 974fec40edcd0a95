//! One contract for both of the ledger's stores.

use std::sync::Arc;

use frazil_ledger::store::{DynamoDbStore, Item, Key, Put, SqliteStore, Store};
use frazil_ledger::{Ledger, format};
use frazil_tests::{assert_mentions, project, unique_name};
use futures::future::join_all;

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
    project::create_ledger_table(&table).await;
    keeps_the_contract(Arc::new(DynamoDbStore::new(&frazil_pipeline::connect_aws().await, &table)))
        .await;
}

#[test]
fn a_cursor_is_stored_as_documented() {
    let text = r#"{"v":1,"progress":{"spans":"0-9,500","origin":0,"newest":5,"first":[0,1],"last":[500,2]},"sequence":7,"link":500}"#;
    let cursor: frazil_ledger::Cursor = format::decode("a cursor", text.as_bytes()).unwrap();
    assert_eq!((cursor.progress.spans.count(), format::encode(&cursor)), (11, text.into()));
}
