//! Takes a batch of Kafka records from an event source mapping.

use std::process::ExitCode;
use std::sync::Mutex;

use bytes::Bytes;
use frazil_functions::{deadline, diagnostic, run};
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::{Deadline, Deployment, Result, event};
use lambda_runtime::{LambdaEvent, LambdaInvocation, Runtime, service_fn};
use tower::util::MapRequestLayer;

/// The runtime would parse the event into owned values. So the body is set aside before it gets
/// there, and the handler, of which one runs at a time, borrows from it.
static EVENT: Mutex<Bytes> = Mutex::new(Bytes::new());

fn swap_event(new: Bytes) -> Bytes {
    std::mem::replace(&mut EVENT.lock().expect("not poisoned"), new)
}

fn set_event_aside(mut invocation: LambdaInvocation) -> LambdaInvocation {
    if invocation.parts.status.is_success() {
        swap_event(std::mem::replace(&mut invocation.body, Bytes::from_static(b"null")));
    }
    invocation
}

async fn ingest(deployment: &Deployment, deadline: Deadline) -> Result<Ingested> {
    let batches = event::parse(&swap_event(Bytes::new()))?;
    let counts = deployment.ingest(&batches, deadline).await?;
    let Ingested { rows, rescued, dead_letters, duplicates } = counts;
    tracing::info!(
        topic = batches.first().map(|batch| &batch.topic),
        rows,
        rescued,
        dead_letters,
        duplicates,
        "ingested"
    );
    Ok(counts)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run(async |deployment| {
        let handler = |event: LambdaEvent<()>| async move {
            ingest(deployment, deadline(&event.context)).await.map_err(diagnostic)
        };
        Runtime::new(service_fn(handler)).layer(MapRequestLayer::new(set_event_aside)).run().await
    })
    .await
}
