//! Other engines, each kept running as one process of `tests/readers/read.py`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

#[derive(Debug, Clone, Copy)]
pub enum Engine {
    PyIceberg,
    DuckDb,
    Spark,
}

pub const ENGINES: [Engine; 3] = [Engine::PyIceberg, Engine::DuckDb, Engine::Spark];

type Process = (Child, BufReader<ChildStdout>);

/// Each ends by itself when its input closes.
static PROCESSES: [Mutex<Option<Process>>; 3] = [const { Mutex::new(None) }; 3];

impl Engine {
    /// The reply's rows. See `read.py` for the request's form.
    pub fn ask(self, request: &Value) -> Vec<Value> {
        let mut reply = {
            let mut process =
                PROCESSES[self as usize].lock().unwrap_or_else(PoisonError::into_inner);
            let (child, replies) = process.get_or_insert_with(|| self.start());
            writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
            let mut line = String::new();
            replies.read_line(&mut line).unwrap();
            serde_json::from_str::<Value>(&line)
                .unwrap_or_else(|error| panic!("{self:?} gave no reply: {error}"))
        };
        match reply["rows"].take() {
            Value::Array(rows) => rows,
            _ => panic!(
                "{self:?} failed on {request}: {}",
                reply["error"].as_str().unwrap_or_default()
            ),
        }
    }

    pub fn process_id(self) -> Option<u32> {
        PROCESSES[self as usize].lock().unwrap().as_ref().map(|(child, _)| child.id())
    }

    fn start(self) -> Process {
        let mut child = Command::new(crate::service("FRAZIL_TEST_PYTHON"))
            .arg(crate::repository().join("tests/readers/read.py"))
            .arg(format!("{self:?}").to_lowercase())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        (child, replies)
    }
}
