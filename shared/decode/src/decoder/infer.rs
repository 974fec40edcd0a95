//! The changes to the table that a batch's records call for.

use super::Decoder;
use crate::growth::{Growth, full_name};
use crate::typed::follow::{Follower, SchemaPart};
use crate::typed::plan::Slot;
use crate::{Inferred, NewField};

impl Decoder<'_> {
    /// What the table should change. Change it, and decode again until there is nothing.
    pub fn infer(&self) -> Inferred {
        let layout = self.layout;
        if !layout.notes_names
            && self.plans.is_empty()
            && self.singles.is_empty()
            && self.structs.iter().all(|(_, shape)| shape.is_empty())
        {
            return Inferred::default();
        }
        let mut growth = Growth::new(layout, self.room_for_columns);
        for (name, of) in &self.singles {
            let of = growth
                .claim_name(None, name, 1)
                .and_then(|name| growth.settle(name, Some(of.clone().into())));
            let field = of.map(|of| NewField { parent_id: None, field: growth.field(name, of) });
            growth.inferred.fields.extend(field);
        }
        for plan in self.plans.iter().filter(|plan| plan.was_read_whole) {
            let (mut follower, excluded) = (
                Follower::new(&plan.schema.records, &mut growth),
                layout.exclusions_under(plan.column),
            );
            match plan.column {
                None => follower.spread(plan.shape, excluded, &layout.fields),
                Some(_) if matches!(plan.slots[0], Slot::Dropped) => {}
                Some(name) => follower.members(
                    &[SchemaPart { name, shape: plan.shape, is_optional: false, excluded }],
                    None,
                    &layout.fields,
                    1,
                ),
            }
        }
        for ((place, shape), keys) in self.structs.iter().zip(&self.walker.keys) {
            let parent = place.id.and_then(|id| layout.schema.name_by_field_id(id));
            let fields = shape.fields(parent, place.depth + 1, &mut growth);
            growth
                .inferred
                .fields
                .extend(fields.into_iter().map(|field| NewField { parent_id: place.id, field }));
            if layout.notes_names {
                growth
                    .inferred
                    .names_seen
                    .extend(keys.keys_seen().map(|key| full_name(parent, key)));
            }
        }
        growth.inferred
    }
}
