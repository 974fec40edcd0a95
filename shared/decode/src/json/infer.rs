//! Types for the values that had no column.

use foldhash::HashMap;
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use super::scanner::Scanner;
use crate::fault::Scanned;
use crate::growth::Growth;
use crate::time;

/// No table may have more columns, so further keys are not worth their memory.
const MAX_MEMBERS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boolean,
    Number,
    Text,
    Object,
    Array,
}

/// A tally of the values seen at one place.
#[derive(Default)]
struct Shape {
    /// In order of first sight.
    kinds: Vec<(Kind, usize)>,
    fractions: usize,
    /// Whole numbers that a long holds and a double would change.
    large_wholes: usize,
    /// The types of the texts, in order of first sight.
    texts: Vec<(PrimitiveType, usize)>,
    object: ObjectShape,
    element: Option<Box<Shape>>,
}

#[derive(Default)]
pub(crate) struct ObjectShape {
    members: Vec<(String, Shape)>,
    by_lower_name: HashMap<String, usize>,
}

fn tally<T: PartialEq>(counts: &mut Vec<(T, usize)>, seen: T) {
    match counts.iter_mut().find(|(kind, _)| *kind == seen) {
        Some((_, count)) => *count += 1,
        None => counts.push((seen, 1)),
    }
}

/// The most frequent first; ties keep their order.
fn by_frequency<T>(counts: &[(T, usize)]) -> impl Iterator<Item = &T> {
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    sorted.into_iter().map(|(kind, _)| kind)
}

impl ObjectShape {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Takes in one `"key": value` of a record that is known to be valid.
    pub fn observe_member(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        let mut scratch = String::new();
        let name = scanner.key()?.text(&mut scratch);
        scanner.colon()?;
        let lower_name = name.to_lowercase();
        if self.members.len() >= MAX_MEMBERS && !self.by_lower_name.contains_key(&lower_name) {
            return scanner.skip_value(0).map(drop);
        }
        let index = *self.by_lower_name.entry(lower_name).or_insert(self.members.len());
        if index == self.members.len() {
            self.members.push((name.to_owned(), Shape::default()));
        }
        self.members[index].1.observe(scanner)
    }

    /// `depth` is that of the members.
    pub fn fields(
        &self,
        parent: Option<&str>,
        depth: usize,
        growth: &mut Growth,
    ) -> Vec<NestedFieldRef> {
        let field = |(name, shape): &(String, Shape)| {
            let of = shape.named_type(parent, name, depth, growth)?;
            Some(growth.field(name, of))
        };
        self.members.iter().filter_map(field).collect()
    }
}

impl Shape {
    fn observe(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        let kind = match scanner.peek() {
            b'n' => return scanner.word(b"null"),
            b't' | b'f' => scanner.boolean().map(|_| Kind::Boolean)?,
            b'"' => {
                tally(
                    &mut self.texts,
                    text_type(scanner.string()?.text(&mut String::new()).as_bytes()),
                );
                Kind::Text
            }
            b'{' => {
                scanner.each_item(b'}', 0, |scanner| self.object.observe_member(scanner))?;
                Kind::Object
            }
            b'[' => {
                scanner.each_item(b']', 0, |scanner| {
                    self.element.get_or_insert_default().observe(scanner)
                })?;
                Kind::Array
            }
            _ => {
                let number = scanner.number()?;
                self.fractions += usize::from(!number.is_whole());
                self.large_wholes += usize::from(
                    number.is_whole() && number.to_long().is_some() && number.to_double().is_none(),
                );
                Kind::Number
            }
        };
        tally(&mut self.kinds, kind);
        Ok(())
    }

    /// The type for the most frequent kind that has one: `[]` and `{}` alone do not.
    fn named_type(
        &self,
        parent: Option<&str>,
        name: &str,
        depth: usize,
        growth: &mut Growth,
    ) -> Option<Type> {
        let full_name = growth.claim_name(parent, name, depth)?;
        let mut unsuited = None;
        for kind in by_frequency(&self.kinds) {
            for candidate in self.types_for(*kind, &full_name, depth, growth) {
                if growth.suits(&full_name, &candidate) {
                    return growth.settle(full_name, Some(candidate));
                }
                unsuited.get_or_insert(candidate);
            }
        }
        growth.settle(full_name, unsuited)
    }

    /// The best first. The others matter only to a partition transform that cannot take it.
    fn types_for(
        &self,
        kind: Kind,
        full_name: &str,
        depth: usize,
        growth: &mut Growth,
    ) -> Vec<Type> {
        let primitives = match kind {
            Kind::Object => {
                let fields = self.object.fields(Some(full_name), depth + 1, growth);
                return Vec::from_iter(
                    (!fields.is_empty()).then(|| StructType::new(fields).into()),
                );
            }
            Kind::Array => {
                let element = self.element.as_ref().and_then(|element| {
                    element.named_type(Some(full_name), "element", depth + 1, growth)
                });
                return Vec::from_iter(element.map(|element| {
                    ListType::new(NestedField::list_element(0, element, false).into()).into()
                }));
            }
            Kind::Boolean => vec![PrimitiveType::Boolean],
            // Whichever leaves fewer values to be rescued.
            Kind::Number if self.fractions > self.large_wholes => vec![PrimitiveType::Double],
            Kind::Number => vec![PrimitiveType::Long],
            Kind::Text => {
                let mixed = (self.texts.len() > 1).then_some(PrimitiveType::String);
                mixed.into_iter().chain(by_frequency(&self.texts).cloned()).collect()
            }
        };
        primitives.into_iter().map(Type::from).collect()
    }
}

fn text_type(text: &[u8]) -> PrimitiveType {
    match time::timestamp(text).filter(|moment| moment.ticks(false).is_some()) {
        Some(moment) if moment.zoned => PrimitiveType::Timestamptz,
        Some(_) => PrimitiveType::Timestamp,
        None if time::date(text).is_some() => PrimitiveType::Date,
        None => PrimitiveType::String,
    }
}
