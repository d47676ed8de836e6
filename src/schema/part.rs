//! The parts of a schema.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::catalog::SqlType;
use crate::tsql::ObjectName;

/// It is the same for the same part in two databases. A name that the server may have made up is
/// never in it: such a part is known by what it does.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    text: Arc<str>,
    /// Made once, since a comparison looks each id up in many maps.
    hash: u64,
}

/// The object that a part belongs to.
#[derive(Debug, Clone)]
pub struct Owner {
    pub(super) id: Id,
    pub kind: OwnerKind,
    /// A schema has only a name.
    pub name: ObjectName,
}

/// Scripts are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OwnerKind {
    Function,
    /// One of any other kind, which no script covers.
    Object,
    Procedure,
    Schema,
    Sequence,
    Synonym,
    Table,
    Trigger,
    Type,
    View,
}

pub struct Part {
    pub id: Id,
    pub owner: Arc<Owner>,
    pub body: Body,
    /// Two parts with one id are the same if these are.
    pub form: String,
    /// The parts that cannot be changed while this one stands.
    pub needs: Vec<Id>,
    /// Those that only have to come first.
    pub after: Vec<Id>,
    /// What it has that a script would lose by making it anew.
    pub uncovered: Option<String>,
}

pub enum Body {
    Schema,
    /// With what follows its name in `CREATE TYPE`.
    Type(String),
    Sequence(Sequence),
    Synonym(String),
    /// With the two columns of its period.
    Table(Option<String>),
    Column(Column),
    Computed(Computed),
    Default(Default),
    Check(Constraint),
    Index(Index),
    Statistics(Statistics),
    ForeignKey(Constraint),
    /// With its history table, unless the server named that.
    Versioning(Option<ObjectName>),
    Module(Module),
    /// A trigger that is off, with its table.
    Disabled(ObjectName),
    Description(Description),
}

pub struct Sequence {
    pub sql_type: String,
    pub start: String,
    /// Those that `ALTER SEQUENCE` takes as well.
    pub options: String,
}

pub struct Column {
    pub name: String,
    pub position: usize,
    /// As it is declared.
    pub type_name: String,
    /// Behind any alias.
    pub sql_type: SqlType,
    /// Only if it is not the database's.
    pub collation: Option<String>,
    pub is_nullable: bool,
    pub is_sparse: bool,
    pub is_row_guid: bool,
    /// Its `IDENTITY` or `GENERATED ALWAYS` clause.
    pub generation: Option<String>,
}

pub struct Computed {
    pub name: String,
    pub position: usize,
    /// What follows `AS`.
    pub formula: String,
}

pub struct Name {
    pub text: String,
    /// False if the server made it up.
    pub is_given: bool,
}

pub struct Default {
    pub name: Name,
    pub column: String,
    pub value: String,
}

pub struct Constraint {
    pub name: Name,
    pub clause: String,
    pub is_trusted: bool,
    pub is_disabled: bool,
}

pub struct Index {
    pub name: Name,
    pub is_constraint: bool,
    pub is_clustered: bool,
    /// Such as `PRIMARY KEY CLUSTERED` or `UNIQUE NONCLUSTERED`.
    pub kind: String,
    /// Its columns, filter and options.
    pub clause: String,
    pub is_disabled: bool,
    /// What a foreign key to its columns needs.
    pub key: Option<Id>,
}

pub struct Statistics {
    pub name: String,
    /// Its columns, filter and options.
    pub clause: String,
}

pub struct Module {
    /// As in `sys.objects.type`. `ALTER` cannot change it.
    pub code: String,
    pub text: String,
    pub is_schema_bound: bool,
    /// The options that were off when it was made.
    pub options_off: Vec<&'static str>,
}

pub struct Description {
    pub column: Option<String>,
    pub text: String,
}

impl Id {
    pub fn of_schema(name: &str) -> Self {
        Self::join(["schema", name])
    }

    pub fn of_object(name: &ObjectName) -> Self {
        Self::join([
            "object",
            name.schema.as_deref().unwrap_or_default(),
            &name.name,
        ])
    }

    pub fn of_type(name: &ObjectName) -> Self {
        Self::join([
            "type",
            name.schema.as_deref().unwrap_or_default(),
            &name.name,
        ])
    }

    pub fn column(&self, name: &str) -> Self {
        self.child("column", &name.to_lowercase())
    }

    /// A unique key on these columns, in any order.
    pub fn key<'a>(&self, columns: impl Iterator<Item = &'a str>) -> Self {
        let mut columns: Vec<String> = columns.map(str::to_lowercase).collect();
        columns.sort();
        self.child("key", &columns.join("\0"))
    }

    /// That of the table, module or type that it is a part of.
    pub fn object(&self) -> Self {
        let names: Vec<&str> = self.text.split('\0').take(3).collect();
        Self::new(&names.join("\0"))
    }

    pub fn is_within(&self, object: &Self) -> bool {
        self.text
            .strip_prefix(&*object.text)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('\0'))
    }

    pub fn child(&self, kind: &str, identity: &str) -> Self {
        Self::new(&[&self.text, kind, identity].join("\0"))
    }

    fn join<const N: usize>(names: [&str; N]) -> Self {
        Self::new(&names.join("\0").to_lowercase())
    }

    fn new(text: &str) -> Self {
        Self {
            hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(text),
            text: text.into(),
        }
    }
}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Owner {
    /// The schema that it is, or that it is in.
    pub fn schema(&self) -> &str {
        self.name.schema.as_deref().unwrap_or(&self.name.name)
    }
}

impl Serialize for Owner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.name)
    }
}

impl Part {
    pub fn new(id: Id, owner: &Arc<Owner>, body: Body, form: String) -> Self {
        Self {
            id,
            owner: owner.clone(),
            body,
            form,
            needs: Vec::new(),
            after: Vec::new(),
            uncovered: None,
        }
    }

    pub fn is_whole_object(&self) -> bool {
        self.id == self.owner.id
    }

    /// Whether dropping it loses rows or values.
    pub fn holds_data(&self) -> bool {
        matches!(self.body, Body::Table(_) | Body::Column(_))
    }

    pub fn name(&self) -> Option<&Name> {
        match &self.body {
            Body::Default(Default { name, .. })
            | Body::Check(Constraint { name, .. })
            | Body::ForeignKey(Constraint { name, .. })
            | Body::Index(Index { name, .. }) => Some(name),
            _ => None,
        }
    }

    /// The name that it takes among the objects of its schema, if it is a constraint.
    pub fn constraint_id(&self) -> Option<Id> {
        let is_index = matches!(&self.body, Body::Index(index) if !index.is_constraint);
        let name = self.name().filter(|name| name.is_given && !is_index)?;
        Some(Id::of_object(&ObjectName::in_schema(
            self.owner.schema(),
            &name.text,
        )))
    }

    /// The id that no other object or constraint may have.
    pub fn claim(&self) -> Id {
        self.constraint_id().unwrap_or_else(|| self.id.clone())
    }

    pub fn is_primary_key(&self) -> bool {
        matches!(&self.body, Body::Index(index) if index.kind.starts_with("PRIMARY"))
    }

    /// What it is of which its table can have only one: an index of that name, the clustered one, and so on.
    pub fn sole_places(&self) -> Vec<Id> {
        let named = |name: &str| self.owner.id.child("index name", &name.to_lowercase());
        let index = match &self.body {
            Body::Index(index) => index,
            Body::Statistics(statistics) => return vec![named(&statistics.name)],
            _ => return Vec::new(),
        };
        let mut places = vec![named(&index.name.text)];
        for (holds, role) in [
            (self.is_primary_key(), "primary"),
            (index.is_clustered, "clustered"),
            (index.kind.ends_with("COLUMNSTORE"), "columnstore"),
        ] {
            if holds {
                places.push(self.owner.id.child("index role", role));
            }
        }
        places
    }

    /// Whether both have a name that someone chose, and those differ.
    pub fn is_named_otherwise(&self, other: &Self) -> bool {
        self.name().zip(other.name()).is_some_and(|(own, other)| {
            own.is_given && other.is_given && !crate::text::same_name(&own.text, &other.text)
        })
    }

    /// Its own id, and that of the key which it is.
    pub fn provides(&self) -> impl Iterator<Item = &Id> {
        let key = match &self.body {
            Body::Index(index) => index.key.as_ref(),
            _ => None,
        };
        key.into_iter().chain([&self.id])
    }

    /// Its place in a script, where nothing else decides it.
    pub fn rank(&self) -> (u8, usize) {
        match &self.body {
            Body::Schema => (0, 0),
            Body::Type(_) => (1, 0),
            Body::Sequence(_) => (2, 0),
            Body::Table(_) => (3, 0),
            Body::Column(Column { position, .. }) => (4, *position),
            Body::Computed(Computed { position, .. }) => (5, *position),
            Body::Default(_) | Body::Check(_) => (6, 0),
            Body::Index(index) => (if index.is_clustered { 7 } else { 8 }, 0),
            Body::Statistics(_) => (8, 1),
            Body::ForeignKey(_) => (9, 0),
            Body::Versioning(_) => (10, 0),
            Body::Synonym(_) => (11, 0),
            Body::Module(_) => (
                if self.owner.kind == OwnerKind::Trigger {
                    12
                } else {
                    11
                },
                0,
            ),
            Body::Disabled(_) | Body::Description(_) => (13, 0),
        }
    }
}
