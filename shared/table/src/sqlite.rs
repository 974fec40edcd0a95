//! A SQLite database that several processes share.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::Connection;

use crate::{Error, Result};

pub struct Database(Arc<Mutex<Connection>>);

impl Database {
    /// Creates the file if need be, and runs `schema`.
    pub fn open(path: &Path, schema: &str) -> Result<Self> {
        let refused =
            |error: &dyn std::fmt::Display| Error::Refused(format!("{}: {error}", path.display()));
        std::fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|error| refused(&error))?;
        let connection = Connection::open(path).map_err(|error| refused(&error))?;
        connection.busy_timeout(Duration::from_secs(30))?;
        connection.execute_batch(schema).map_err(|error| refused(&error))?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner))
        });
        Ok(task.await.map_err(|error| Error::Unavailable(format!("SQLite: {error}")))??)
    }
}
