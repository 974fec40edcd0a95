//! `frazil ingest --topic`.

use std::io::Write;

use frazil_tests::assert_mentions;
use frazil_tests::project::Project;
use serde_json::json;

use crate::common::assert_rows;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn the_same_records_add_nothing_however_the_file_was_saved() {
    let project = Project::local("").await;
    let files = [
        project.write("windows.jsonl", "\u{feff}{\"n\":1}\r\n\r\n{\"n\":2}\r\n\r\n"),
        project.write("plain.jsonl", "{\"n\":1}\n\n{\"n\":2}"),
        project
            .write("two-members.JSONL.GZ", [gzip("{\"n\":1}\n\n"), gzip("{\"n\":2}\n")].concat()),
        project.write("empty.jsonl", ""),
    ];
    for file in &files {
        project.frazil(&["ingest", "--topic", &project.name, file]).await;
        project.commit().await;
    }
    assert_rows(&project, "n, _kafka_partition, _kafka_offset", json!([[1, -1, 1], [2, -1, 3]]));
}

#[tokio::test]
async fn a_damaged_file_is_refused_whole() {
    let project = Project::local("batch_size = '1KiB'").await;
    let packed = gzip(&(0..5000).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>());
    let file = project.write("cut.jsonl.gz", &packed[..packed.len() / 2]);
    assert_mentions(
        project.frazil_fails(&["ingest", "--topic", &project.name, &file]).await,
        &["cut.jsonl.gz"],
    );
    assert_eq!(project.status().await["pending"]["results"], 0);
}

#[tokio::test]
async fn a_wrong_topic_or_kind_of_file_says_what_to_do() {
    let project = Project::local("").await;
    let file = project.write("a.jsonl", "{\"n\":1}\n");
    assert_mentions(project.frazil_fails(&["ingest", &file]).await, &["a.jsonl", "pass --topic"]);
    assert_mentions(
        project.frazil_fails(&["ingest", "--topic", "nope", &file]).await,
        &["\"nope\"", &project.name],
    );
    for text in ["{\n  \"n\": 1\n}\n", "[\n{\"n\":1}\n]", "{\"n\":1}\r{\"n\":2}\r"] {
        let file = project.write("other.json", text);
        assert_mentions(
            project.frazil_fails(&["ingest", "--topic", &project.name, &file]).await,
            &["not JSON Lines"],
        );
    }
    assert_mentions(
        project.frazil_fails(&["status", "-c", "missing.toml"]).await,
        &["missing.toml", "No such file"],
    );
}
