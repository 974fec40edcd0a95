//! Reads a part that is JSON without a schema.

use super::Decoder;
use crate::Rejection;
use crate::fault::Fault;
use crate::json::abreast;
use crate::json::scanner::Scanner;
use crate::rescue::Path;

impl Decoder<'_> {
    /// Adds rows for some of the first of these JSON values, faster than `push` would, and says for
    /// how many. Nothing of them is rescued. If that is none, the first is for `push`.
    #[inline]
    pub fn push_alike<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> usize {
        let is_plain = self.layout.excluded.is_empty() && self.root.required.is_empty();
        if self.pause.holds(self.rows) || !is_plain {
            return 0;
        }
        let (mut scanners, mut count) = ([Scanner::new(""); abreast::WIDTH], 0);
        for (place, scanner) in scanners.iter_mut().zip(records.map_while(abreast::open)) {
            (*place, count) = (scanner, count + 1);
        }
        self.read_abreast(&mut scanners[..count])
    }

    #[inline(never)]
    fn read_abreast(&mut self, records: &mut [Scanner]) -> usize {
        let keys = &self.walker.keys[self.root.ordinal];
        let read = abreast::read(records, keys, &mut self.root.columns, self.rows);
        self.rows += read;
        self.pause.note(read, self.rows);
        read
    }

    /// `column` takes the whole value, of any kind. Without one it must be an object.
    #[inline]
    pub(super) fn read_json(
        &mut self,
        record: &[u8],
        column: Option<&str>,
    ) -> Result<(), Rejection> {
        let text = simdutf8::basic::from_utf8(record).map_err(|_| Rejection::NotUtf8)?;
        let mut scanner = Scanner::new(text);
        scanner.eat("\u{feff}".as_bytes());
        if scanner.end().is_ok() {
            return Err(Rejection::Empty);
        }
        if column.is_none() && scanner.peek() == b'{' && self.layout.excluded.is_empty() {
            return self.walk_object(scanner);
        }
        let object = self.reshape(scanner, column)?;
        self.walk_object(Scanner::new(&object))
    }

    /// The value as an object, without what is excluded.
    #[inline(never)]
    fn reshape(&mut self, mut scanner: Scanner, column: Option<&str>) -> Result<String, Rejection> {
        let mut object =
            column.map_or(String::new(), |name| format!("{{{}:", serde_json::json!(name)));
        let copied = match self.layout.exclusions_under(column) {
            Some(excluded) if excluded.is_whole() => return Ok("{}".into()),
            Some(excluded) => excluded.filter(&mut scanner, &mut object, 0),
            None => scanner.skip_value(0).map(|value| object.push_str(value)),
        };
        copied
            .and_then(|()| scanner.end())
            .map_err(|fault| self.explain_json(fault, scanner.position))?;
        object.extend(column.map(|_| '}'));
        if object.starts_with('{') { Ok(object) } else { Err(Rejection::NotAnObject) }
    }

    #[inline]
    fn walk_object(&mut self, mut scanner: Scanner) -> Result<(), Rejection> {
        self.walker.unplaced.clear();
        let walked = self.walker.object(&mut scanner, &mut self.root, self.rows, &Path::Root, 0);
        walked
            .and_then(|()| scanner.end())
            .map_err(|fault| self.explain_json(fault, scanner.position))?;
        if self.room_for_columns > 0 || !self.layout.awaited.is_empty() {
            for member in &self.walker.unplaced {
                let text = &scanner.since(0)[member.span.clone()];
                self.structs[member.struct_ordinal]
                    .1
                    .observe_member(&mut Scanner::new(text))
                    .expect("already validated");
            }
        }
        Ok(())
    }

    fn explain_json(&mut self, fault: Fault, position: usize) -> Rejection {
        self.walker.explain(fault, |problem| Rejection::InvalidJson { position, problem })
    }
}
