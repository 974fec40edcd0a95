//! Takes a batch of Kafka records from an event source mapping.

use std::process::ExitCode;

use frazil_pipeline::batch::Batch;
use frazil_pipeline::derive::Planner;
use frazil_pipeline::ingest::Ingested;
use frazil_pipeline::{Deadline, Result, event};

use crate::runtime::Event;
use crate::{Function, logged, run};

async fn read(mut event: Event) -> Result<Vec<Batch>> {
    let mut reader = event::Reader::new(event.size().unwrap_or(event::LAMBDA_PAYLOAD_BYTES));
    while let Some(piece) = event.next_piece().await? {
        reader.add(&piece)?;
    }
    reader.finish()
}

async fn ingest(function: &Function, event: Event, deadline: Deadline) -> Result<Ingested> {
    let batches = read(event).await?;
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
    run("ingest", planner, ingest).await
}
