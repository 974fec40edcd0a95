//! Reads a part that comes with a schema.

use super::{Decoder, Part, Payload, VALUE_COLUMN};
use crate::fault::{Fault, Scanned};
use crate::rescue::Path;
use crate::typed::avro::AvroReader;
use crate::typed::connect::ConnectReader;
use crate::typed::fill::{At, Filler};
use crate::typed::plan::{Binder, Slot};
use crate::typed::protobuf::ProtobufReader;
use crate::typed::shape::Shape;
use crate::typed::{Encoding, Reader};
use crate::{Message, Rejection, WriterSchema};

/// Where the fields of one writer's schema go.
pub(super) struct Plan<'l> {
    pub schema: &'l WriterSchema,
    pub shape: &'l Shape,
    pub column: Option<&'l str>,
    pub slots: Vec<Slot<'l>>,
    /// Bytes that merely begin with a schema's id must not give the table its columns.
    pub was_read_whole: bool,
}

impl<'l> Decoder<'l> {
    pub(super) fn read_typed(
        &mut self,
        message: Message<'l, '_>,
        column: Option<&'l str>,
    ) -> Result<(), Rejection> {
        let column =
            column.or((!matches!(message.shape, Shape::Record(_))).then_some(VALUE_COLUMN));
        let is_wanted =
            |plan: &Plan| std::ptr::eq(plan.shape, message.shape) && plan.column == column;
        if !self.plans.get(self.last_plan).is_some_and(is_wanted) {
            self.last_plan = self
                .plans
                .iter()
                .position(is_wanted)
                .unwrap_or_else(|| self.add_plan(message, column));
        }
        let outcome = match message.schema.encoding {
            _ if message.is_json => {
                let decoded = elsa::FrozenVec::new();
                ConnectReader::new(message.bytes, &decoded)
                    .and_then(|mut reader| self.fill(&mut reader, message.bytes.len()))
            }
            Encoding::Avro | Encoding::Connect => {
                self.fill(&mut AvroReader(message.bytes), message.bytes.len())
            }
            Encoding::Protobuf(_) => {
                let mut reader =
                    ProtobufReader::new(message.bytes, std::mem::take(&mut self.protobuf_seen));
                let outcome = self.fill(&mut reader, message.bytes.len());
                self.protobuf_seen = reader.seen;
                outcome
            }
        };
        // A record that its table refuses may be one that a changed table would take.
        self.plans[self.last_plan].was_read_whole |=
            matches!(outcome, Ok(()) | Err(Fault::Rejected));
        outcome.map_err(|fault| match fault {
            Fault::Scattered => Rejection::Scattered,
            _ => self.walker.explain(fault, |problem| Rejection::Invalid {
                format: message.schema.format_name(),
                problem,
            }),
        })
    }

    #[cold]
    fn add_plan(
        &mut self,
        Message { schema, shape, .. }: Message<'l, '_>,
        column: Option<&'l str>,
    ) -> usize {
        let binder =
            Binder { layout: self.layout, records: &schema.records, keys: &self.walker.keys };
        let slots = match (shape, column) {
            (Shape::Record(record), None) => {
                binder.fields(*record, &self.root, self.layout.exclusions_under(None))
            }
            _ => vec![binder.slot(
                column.unwrap_or_default(),
                shape,
                &self.root,
                self.layout.exclusions_under(column),
            )],
        };
        self.plans.push(Plan { schema, shape, column, slots, was_read_whole: false });
        self.plans.len() - 1
    }

    #[inline]
    fn fill<'r>(&mut self, reader: &mut impl Reader<'r>, size: usize) -> Scanned<()> {
        let plan = &self.plans[self.last_plan];
        let (mut filler, at) = (
            Filler::new(&mut self.walker, &plan.schema.records, size),
            At { slot: self.rows, path: &Path::Root, depth: 0 },
        );
        match (plan.shape, plan.column) {
            (Shape::Record(record), None) => {
                filler.record(reader, *record, &plan.slots, &mut self.root, at)?
            }
            (shape, name) => {
                let path = Path::Name(at.path, name.unwrap_or_default());
                filler.member(
                    reader,
                    shape,
                    &plan.slots[0],
                    &mut self.root,
                    At { path: &path, ..at },
                )?
            }
        }
        reader.end()
    }

    /// Reads the record again, with each Protobuf field in one piece.
    #[cold]
    pub(super) fn read_merged(&mut self, parts: &[Part<'l, '_>]) -> Result<(), Rejection> {
        let merge = |part: &Part| match part.payload {
            Payload::Typed(Message {
                schema: WriterSchema { encoding: Encoding::Protobuf(messages), .. },
                shape,
                bytes,
                ..
            }) => messages.merged(shape, bytes),
            _ => None,
        };
        let merged: Vec<_> = parts.iter().map(merge).collect();
        let whole = parts.iter().zip(&merged).map(|(part, bytes)| match (part.payload, bytes) {
            (Payload::Typed(message), Some(bytes)) => {
                Part { payload: Payload::Typed(Message { bytes, ..message }), ..*part }
            }
            _ => *part,
        });
        self.walker.is_merged = true;
        let outcome = self.read(&whole.collect::<Vec<_>>());
        self.walker.is_merged = false;
        outcome
    }
}
