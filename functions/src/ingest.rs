//! Takes a batch of Kafka records from an event source mapping.

use std::process::ExitCode;
use std::sync::Mutex;

use bytes::Bytes;
use frazil_pipeline::derive::Planner;
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::{Deadline, Result, event};
use lambda_runtime::{LambdaEvent, LambdaInvocation, Runtime, service_fn};
use tower::util::MapRequestLayer;

use crate::{Function, deadline, diagnostic, logged, run};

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

async fn ingest(function: &Function, deadline: Deadline) -> Result<Ingested> {
    let batches = event::parse(&swap_event(Bytes::new()))?;
    let reports = function.deployment.ingest_each(&batches, deadline).await?;
    for (pipeline, report) in &reports {
        if let Ok(Ingested { rows, rescued, dead_letters, derived_dead_letters, .. }) = *report {
            let counts = [
                ("IngestedRows", Some(rows)),
                ("RescuedRows", Some(rescued)),
                ("DeadLetters", Some(dead_letters + derived_dead_letters)),
            ];
            function.measure(pipeline, &counts);
        }
    }
    for batch in &batches {
        function.announce(&function.deployment.reading(&batch.topic)?).await;
    }
    Ok(logged("ingested", reports)?.into_iter().map(|(_, counts)| counts).sum())
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(planner: Option<Planner>) -> ExitCode {
    run("ingest", planner, async |function| {
        let handler = |event: LambdaEvent<()>| async move {
            ingest(function, deadline(&event.context)).await.map_err(diagnostic)
        };
        Runtime::new(service_fn(handler)).layer(MapRequestLayer::new(set_event_aside)).run().await
    })
    .await
}
