//! Reads a part that is JSON without a schema.

use super::Decoder;
use crate::Rejection;
use crate::fault::Fault;
use crate::json::scanner::Scanner;
use crate::rescue::Path;

impl Decoder<'_> {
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
