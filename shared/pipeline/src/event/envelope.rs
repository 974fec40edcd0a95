//! All of an event around its records. Reading can stop after any part, and go on in other text.

use frazil_decode::{Fault, Scanner};

use super::batches::Batches;
use super::record;
use super::syntax::{BOM, Flaw, Read, has_first_item, name, open, optional, skip, text};
use crate::batch::Batch;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Start,
    InEvent,
    /// In the member `records`, which has a list for each partition.
    InPartitions,
    InRecords,
    End,
}

pub(super) struct Envelope {
    place: Place,
    /// Whether a bracket has just been opened, so that no comma comes next.
    is_first: bool,
    has_records: bool,
    cluster: Option<String>,
    batches: Batches,
}

impl Envelope {
    pub fn new(event_size: usize) -> Self {
        Self {
            place: Place::Start,
            is_first: true,
            has_records: false,
            cluster: None,
            batches: Batches::new(event_size),
        }
    }

    /// Gives the end of the last whole part, and what is wrong after it. The scanner stays there.
    #[inline(never)]
    pub fn read_whole_parts(&mut self, outer: &mut Scanner) -> (usize, Read<()>) {
        let mut scanner = *outer;
        let outcome = loop {
            let start = scanner.position;
            let part = match self.place {
                Place::End => break (start, Ok(())),
                Place::InRecords => self.read_record(&mut scanner),
                _ => scanner.lend(|scanner| self.read_outer_part(scanner)),
            };
            if part.is_err() {
                self.batches.forget_unfinished_record();
                break (start, part);
            }
        };
        outer.position = scanner.position;
        outcome
    }

    pub fn finish(self, scanner: &mut Scanner) -> Read<Vec<Batch>> {
        if !self.has_records {
            return Err(Flaw::Missing("records"));
        }
        scanner.end()?;
        let finish = |mut batch: Batch| {
            batch.put_in_order();
            batch.cluster.clone_from(&self.cluster);
            batch
        };
        Ok(self.batches.into_sorted().map(finish).collect())
    }

    /// Consumes the comma before an item, or else the closing bracket.
    #[inline(always)]
    fn has_item(&self, scanner: &mut Scanner, closer: u8) -> Read<bool> {
        Ok(if self.is_first {
            has_first_item(scanner, closer)
        } else {
            scanner.next_item(closer)?
        })
    }

    #[inline(always)]
    fn read_record(&mut self, scanner: &mut Scanner) -> Read<()> {
        if self.has_item(scanner, b']')? {
            record::read(scanner, &mut self.batches)?;
        } else {
            self.place = Place::InPartitions;
        }
        self.is_first = false;
        Ok(())
    }

    #[inline(never)]
    fn read_outer_part(&mut self, scanner: &mut Scanner) -> Read<()> {
        (self.place, self.is_first) = match self.place {
            Place::Start => {
                while scanner.eat(BOM) {}
                open(scanner, b'{')?;
                (Place::InEvent, true)
            }
            Place::InEvent if self.has_item(scanner, b'}')? => self.read_member(scanner)?,
            Place::InPartitions if self.has_item(scanner, b'}')? => {
                name(scanner)?;
                open(scanner, b'[')?;
                (Place::InRecords, true)
            }
            Place::InPartitions => (Place::InEvent, false),
            _ => (Place::End, false),
        };
        Ok(())
    }

    fn read_member(&mut self, scanner: &mut Scanner) -> Read<(Place, bool)> {
        match &*name(scanner)? {
            "records" => {
                open(scanner, b'{')?;
                self.has_records = true;
                return Ok((Place::InPartitions, true));
            }
            "eventSourceArn" => self.cluster = optional(scanner, text)?.map(String::from),
            _ => skip(scanner)?,
        }
        // A number may go on in the next piece.
        match scanner.peek() {
            b',' | b'}' => Ok((Place::InEvent, false)),
            _ => Err(Fault::ExpectedSeparator.into()),
        }
    }
}
