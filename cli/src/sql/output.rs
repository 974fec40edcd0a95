//! Writes a query's rows to standard output.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use clap::ValueEnum;
use itertools::Itertools;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::values::{self, Writer};
use crate::text::{counted, printable};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// A list of objects
    Json,
    /// One object on each line
    Jsonl,
    /// The reply of the SQL endpoint
    #[value(hide = true)]
    Reply,
}

pub struct Output {
    format: Format,
    schema: SchemaRef,
    /// Held back until there are rows, so that a query which fails at once prints nothing.
    unsent: Vec<u8>,
    /// A table's cells, which wait for the widths of its columns.
    cells: Vec<String>,
    rows: usize,
}

impl Output {
    pub fn new(format: Format, schema: SchemaRef) -> Self {
        let (mut unsent, fields) = (Vec::new(), schema.fields().iter());
        match format {
            Format::Table | Format::Jsonl => {}
            Format::Csv => {
                for field in fields {
                    unsent.extend((!unsent.is_empty()).then_some(b','));
                    add_csv_field(field.name().as_bytes(), &mut unsent);
                }
                unsent.push(b'\n');
            }
            Format::Json => unsent.push(b'['),
            Format::Reply => {
                let columns = fields.map(|field| json!({"name": field.name(), "numeric": field.data_type().is_numeric()}));
                unsent.extend(
                    format!(r#"{{"columns":{},"rows":["#, json!(columns.collect_vec())).bytes(),
                );
            }
        }
        Self { format, schema, unsent, cells: Vec::new(), rows: 0 }
    }

    /// Says whether anyone is still reading.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<bool> {
        let (options, schema) = (values::json_options(), self.schema.clone());
        let writer = if matches!(self.format, Format::Table | Format::Csv) {
            values::as_text
        } else {
            values::as_json
        };
        let columns = schema.fields().iter().zip(rows.columns());
        let mut writers: Vec<_> =
            columns.map(|(field, values)| writer(field, values, &options)).try_collect()?;
        let keys =
            schema.fields().iter().map(|field| format!("{}:", json!(field.name()))).collect_vec();
        for row in 0..rows.num_rows() {
            match self.format {
                Format::Table => self.add_cells(row, &mut writers)?,
                Format::Csv => self.add_line(row, &mut writers)?,
                _ => self.add_json(row, &mut writers, &keys)?,
            }
            self.rows += 1;
        }
        self.send()
    }

    fn add_cells(&mut self, row: usize, writers: &mut [Writer]) -> Result<()> {
        for write in writers {
            let mut text = Vec::new();
            let is_there = write(row, &mut text)?;
            self.cells.push(if is_there {
                printable(str::from_utf8(&text)?)
            } else {
                "NULL".into()
            });
        }
        Ok(())
    }

    fn add_line(&mut self, row: usize, writers: &mut [Writer]) -> Result<()> {
        let mut text = Vec::new();
        for (index, write) in writers.iter_mut().enumerate() {
            self.unsent.extend((index > 0).then_some(b','));
            text.clear();
            if write(row, &mut text)? {
                add_csv_field(&text, &mut self.unsent);
            }
        }
        self.unsent.push(b'\n');
        Ok(())
    }

    fn add_json(&mut self, row: usize, writers: &mut [Writer], keys: &[String]) -> Result<()> {
        let (out, is_list) = (&mut self.unsent, self.format == Format::Reply);
        if self.format != Format::Jsonl {
            out.extend(if self.rows == 0 { "\n" } else { ",\n" }.bytes());
        }
        out.push(if is_list { b'[' } else { b'{' });
        for (index, (write, key)) in writers.iter_mut().zip(keys).enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend(if is_list { "" } else { key }.bytes());
            if !write(row, out)? {
                out.extend(b"null");
            }
        }
        out.push(if is_list { b']' } else { b'}' });
        out.extend((self.format == Format::Jsonl).then_some(b'\n'));
        Ok(())
    }

    pub fn finish(mut self, is_cut: bool) -> Result<()> {
        let end = match self.format {
            Format::Table => self.table(),
            Format::Csv | Format::Jsonl => String::new(),
            Format::Json => "\n]\n".into(),
            Format::Reply => format!("\n],\"truncated\":{is_cut}}}\n"),
        };
        self.unsent.extend(end.bytes());
        self.send().map(drop)
    }

    fn table(&self) -> String {
        let fields = self.schema.fields();
        let names = fields.iter().map(|field| printable(field.name())).collect_vec();
        let rows = || self.cells.chunks(fields.len().max(1));
        let width = |column: usize| {
            rows().chain([&*names]).map(|row| row[column].width()).max().unwrap_or(0)
        };
        let widths = (0..fields.len()).map(width).collect_vec();
        let line = |cells: &[String]| {
            let padded = itertools::izip!(cells, &widths, fields).map(|(cell, width, field)| {
                let padding = " ".repeat(width - cell.width());
                if field.data_type().is_numeric() {
                    padding + cell
                } else {
                    cell.clone() + &padding
                }
            });
            padded.collect_vec().join("  ").trim_end().to_owned() + "\n"
        };
        let rules = widths.iter().map(|width| "-".repeat(*width)).collect_vec();
        let lines: String = [&*names, &rules].into_iter().chain(rows()).map(line).collect();
        format!("{lines}({})\n", counted(self.rows, "row"))
    }

    fn send(&mut self) -> Result<bool> {
        match std::io::stdout().write_all(&std::mem::take(&mut self.unsent)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            written => Ok(written.map(|()| true)?),
        }
    }
}

/// Empty text has quotes, which tells it from a null.
fn add_csv_field(text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty() && !text.iter().any(|byte| b",\"\r\n".contains(byte)) {
        return out.extend(text);
    }
    out.push(b'"');
    out.extend(text.split(|byte| *byte == b'"').collect_vec().join(&b"\"\""[..]));
    out.push(b'"');
}
