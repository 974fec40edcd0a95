//! What tests have Spark do to a project's table.

use serde_json::Value;

use crate::engines::Engine;
use crate::project::Project;

impl Project {
    /// `{table}` and `{catalog}` stand for Spark's names, `{name}` and `{namespace}` for Frazil's.
    pub fn spark(&self, statement: &str) -> Value {
        self.query(
            Engine::Spark,
            &statement.replace("{name}", &self.table).replace("{namespace}", &self.name),
        )
    }

    pub fn set_property(&self, key: &str, value: &str) {
        self.spark(&format!("ALTER TABLE {{table}} SET TBLPROPERTIES ('{key}' = '{value}')"));
    }

    pub fn rewrite_all_data_files(&self) {
        self.call("rewrite_data_files", "options => map('rewrite-all', 'true')");
    }

    pub fn expire_earlier_snapshots(&self) {
        self.call("expire_snapshots", "TIMESTAMP '2200-01-01 00:00:00'");
    }

    pub fn roll_back_to(&self, snapshot_id: i64) {
        self.call("rollback_to_snapshot", &format!("{snapshot_id}L"));
    }

    /// Unlike a rollback, this can go to a snapshot that is no ancestor.
    pub fn set_current_snapshot(&self, snapshot_id: i64) {
        self.call("set_current_snapshot", &format!("{snapshot_id}L"));
    }

    fn call(&self, procedure: &str, arguments: &str) {
        self.spark(&format!("CALL {{catalog}}.system.{procedure}('{{name}}', {arguments})"));
    }
}
