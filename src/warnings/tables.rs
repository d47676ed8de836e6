//! The tables that a review knows so far, and the names that it has missed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::analysis::{Catalog, Described, Origin, Within};
use crate::catalog::{Column, Shape};
use crate::sync::locked;
use crate::tsql::is_system_schema;
use crate::tsql::{Name, ObjectName};

const MAX_NAMES: usize = 64;

#[derive(Default)]
pub struct Tables {
    shapes: Vec<Arc<Shape>>,
    /// `None` for a name that is no table or view.
    positions: HashMap<ObjectName, Option<usize>>,
    missed: Mutex<Vec<ObjectName>>,
}

impl Tables {
    pub fn add(&mut self, name: ObjectName, shape: Option<Arc<Shape>>) {
        let position = shape.map(|shape| {
            let mut known = self.shapes.iter();
            let known = known.position(|it| it.object.id == shape.object.id);
            known.unwrap_or_else(|| {
                self.shapes.push(shape);
                self.shapes.len() - 1
            })
        });
        self.positions.insert(name, position);
    }

    /// The names that were asked for in vain since this was last called.
    pub fn take_missed(&self) -> Vec<ObjectName> {
        std::mem::take(&mut locked(&self.missed))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.iter().map(|shape| &**shape)
    }

    pub(super) fn of(&self, origin: Origin) -> &Arc<Shape> {
        &self.shapes[origin.table]
    }

    pub(super) fn at(&self, position: usize) -> &Arc<Shape> {
        &self.shapes[position]
    }

    pub(super) fn column(&self, origin: Origin) -> &Column {
        &self.of(origin).columns[origin.column]
    }

    pub(super) fn name_of(&self, origin: Origin) -> String {
        self.of(origin).name_of(origin.column)
    }

    /// The outer `None` is for a name that has not been looked up yet.
    pub(super) fn position_of(&self, name: &ObjectName) -> Option<Option<usize>> {
        let known = self.positions.get(name).copied();
        let mut missed = locked(&self.missed);
        let has_room = self.positions.len() + missed.len() < MAX_NAMES;
        if known.is_none() && has_room && !missed.contains(name) {
            missed.push(name.clone());
        }
        known
    }
}

impl Catalog for Tables {
    fn find(&self, name: &Name, within: Within) -> Option<Described<'_>> {
        let mut name = name.object();
        if name.database.is_some() || name.schema.as_deref().is_some_and(is_system_schema) {
            return None;
        }
        if let (Within::View(view), None) = (within, &name.schema) {
            // A view's names are looked for in its own schema first.
            let own = ObjectName::in_schema(&self.shapes[view].object.schema, &name.name);
            name = match self.position_of(&own)? {
                Some(_) => own,
                None => ObjectName::in_schema("dbo", &name.name),
            };
        }
        let id = self.position_of(&name)??;
        let shape = &self.shapes[id];
        Some(Described {
            id,
            columns: shape.columns.iter().map(|it| it.name.as_str()).collect(),
            is_open: false,
            definition: shape.definition.as_ref(),
        })
    }
}
