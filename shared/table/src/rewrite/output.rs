//! A data file that is uploaded while it is being written.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use bytes::Bytes;

use crate::parquet::{EncodedFile, FileEncoder, FileFormat};
use crate::storage::{PART_BYTES, Upload};
use crate::{Lake, Result, Table, writer};

pub(super) struct Output<'a> {
    lake: &'a Lake,
    path: String,
    encoder: FileEncoder,
    upload: Option<Box<dyn Upload>>,
    rows: usize,
    /// If this is kept, the rows come with it as one more column.
    pub origins: Option<Vec<u32>>,
}

impl<'a> Output<'a> {
    pub fn new(
        lake: &'a Lake,
        table: &Table,
        format: &FileFormat,
        is_traced: bool,
    ) -> Result<Self> {
        Ok(Self {
            lake,
            path: writer::fresh_path(lake, table),
            encoder: FileEncoder::new(format)?,
            upload: None,
            rows: 0,
            origins: is_traced.then(Vec::new),
        })
    }

    pub async fn push(&mut self, mut rows: RecordBatch) -> Result<()> {
        if let Some(origins) = &mut self.origins {
            let column = rows.remove_column(rows.num_columns() - 1);
            origins.extend(
                column.as_primitive::<Int32Type>().values().iter().map(|origin| *origin as u32),
            );
        }
        self.rows += rows.num_rows();
        self.encoder.write(&rows)?;
        match self.encoder.take_bytes(PART_BYTES) {
            Some(part) => self.add_part(part).await,
            None => Ok(()),
        }
    }

    async fn add_part(&mut self, part: Bytes) -> Result<()> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => none.insert(self.lake.storage.upload(&self.path).await?),
        };
        upload.add_part(part).await
    }

    /// Writes no file if there were no rows.
    pub async fn finish(self) -> Result<Option<(String, EncodedFile)>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let file = self.encoder.finish()?;
        match self.upload {
            Some(mut upload) => {
                upload.add_part(file.bytes.clone()).await?;
                upload.finish().await?;
            }
            None => self.lake.storage.put(&self.path, file.bytes.clone()).await?,
        }
        Ok(Some((self.path, file)))
    }
}
