//! The names that a batch gives to objects, by creating, altering, renaming or moving them.

use super::scan::{Mention, Role, Scan};
use crate::tsql::{TokenKind, Tokens, before, lex, listed};

pub struct Definition<'s> {
    pub mention: &'s Mention,
    pub kind: Defined,
    /// Whether nothing after it can run unless it has succeeded.
    pub is_certain: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Defined {
    Table,
    View,
    /// A procedure or a function.
    Routine,
    Trigger,
    Synonym,
}

/// The arguments of one call of `sp_rename`.
struct Rename {
    /// The index of the string with the old name.
    old: usize,
    new: Option<String>,
    /// What it renames, if that is given.
    kind: Option<String>,
}

/// A new name for something that may hold values. Both names have the parts that are written.
pub struct NameChange {
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub may_be_table: bool,
    pub may_be_column: bool,
}

impl Defined {
    pub fn is_module(self) -> bool {
        matches!(self, Self::View | Self::Routine | Self::Trigger)
    }
}

pub fn definitions_in<'s>(scan: &'s Scan) -> Vec<Definition<'s>> {
    let tokens = &scan.tokens;
    let mut definitions = Vec::new();
    let mut is_certain = true;
    let mut is_in_select = false;
    for index in (0..tokens.len()).filter(|&index| tokens.depth(index) == 0) {
        if tokens.is(index, "SELECT INSERT MERGE OUTPUT FETCH") {
            is_in_select = tokens.is(index, "SELECT");
        }
        let only_drops =
            tokens.reads(before(index, 2), &["DROP"]) && tokens.is(index + 1, "EXISTS");
        if tokens.is(index, "IF WHILE TRY GOTO RETURN") && !only_drops {
            is_certain = false;
        }
        let Some((mention, kind)) =
            scan.mention_at(index)
                .zip(kind_of(tokens, index, is_in_select))
        else {
            continue;
        };
        definitions.push(Definition {
            mention,
            kind,
            is_certain,
        });
        // A module's body does not run now.
        is_certain &= !kind.is_module();
    }
    definitions
}

fn kind_of(tokens: &Tokens, name: usize, is_in_select: bool) -> Option<Defined> {
    let follows = |verbs, kinds| tokens.reads(before(name, 2), &[verbs, kinds]);
    if follows("CREATE", "TABLE") || (is_in_select && tokens.follows(name, "INTO")) {
        Some(Defined::Table)
    } else if follows("CREATE ALTER", "VIEW") {
        Some(Defined::View)
    } else if follows("CREATE ALTER", "PROC PROCEDURE FUNCTION") {
        Some(Defined::Routine)
    } else if follows("CREATE ALTER", "TRIGGER") {
        Some(Defined::Trigger)
    } else {
        follows("CREATE", "SYNONYM").then_some(Defined::Synonym)
    }
}

/// Whether the tokens from `start` on change any object but a temporary one.
pub fn changes_schema(scan: &Scan, start: usize) -> bool {
    let tokens = &scan.tokens;
    let is_clause = |verb| {
        tokens.is(verb + 1, "COLUMN CONSTRAINT")
            || tokens.reads(before(verb, 3), &["ALTER", "TABLE"])
    };
    let mut verbs =
        (start..tokens.len()).filter(|&index| tokens.is(index, "CREATE ALTER DROP TRUNCATE"));
    verbs.any(|verb| !is_clause(verb) && !is_on_temporary(tokens, verb)) || renames(scan)
}

fn is_on_temporary(tokens: &Tokens, verb: usize) -> bool {
    let kind = tokens.skip(verb + 1, "UNIQUE CLUSTERED NONCLUSTERED COLUMNSTORE");
    let mut name = tokens.skip_sequence(kind + 1, &["IF", "EXISTS"]);
    loop {
        if tokens.is(kind, "INDEX STATISTICS") && tokens.is(name + 1, "ON") {
            name += 2;
        }
        let (parts, end) = tokens.dotted_name(name);
        let is_temporary = parts.iter().any(|part| part.starts_with('#'));
        if !is_temporary || !tokens.is(end, ",") {
            return is_temporary;
        }
        name = end + 1;
    }
}

pub fn renames(scan: &Scan) -> bool {
    renamed_in(scan).is_none_or(|renamed| !renamed.is_empty())
}

/// The objects that `ALTER SCHEMA … TRANSFER` moves.
pub fn transferred_in<'s>(scan: &'s Scan) -> impl Iterator<Item = &'s Mention> {
    let tokens = &scan.tokens;
    let transfers = |&start: &usize| {
        tokens.reads(start, &["ALTER", "SCHEMA"]) && tokens.is(start + 3, "TRANSFER")
    };
    (0..tokens.len()).filter(transfers).filter_map(|start| {
        let has_class = tokens.is(start + 5, "::");
        scan.mention_at(if has_class { start + 6 } else { start + 4 })
    })
}

/// The objects that `sp_rename` is given, or whose columns it is given. `None` if one of its
/// arguments is not a plain string.
pub fn renamed_in(scan: &Scan) -> Option<Vec<Mention>> {
    let mut renamed = Vec::new();
    for Rename { old, .. } in renames_in(scan)? {
        let text = scan.tokens.string(old);
        let inner = lex(&text).ok()?;
        let (parts, end) = inner.dotted_name(0);
        if end != inner.len() || parts.len() > 3 {
            return None;
        }
        // The last part may be a column or an index, and the first may be this database.
        let mut readings = vec![&parts[parts.len().saturating_sub(2)..]];
        readings.extend((parts.len() > 1).then(|| &parts[..parts.len() - 1]));
        renamed.extend(readings.into_iter().map(|parts| Mention {
            role: Role::Other,
            tokens: old..old + 1,
            parts: parts.to_vec(),
            cte: None,
        }));
    }
    Some(renamed)
}

/// The names that `sp_rename` gives to objects.
pub fn new_names_in(scan: &Scan) -> Vec<String> {
    let renames = renames_in(scan).into_iter().flatten();
    let of_objects = renames.filter(|rename| !rename.is_of("COLUMN INDEX STATISTICS"));
    of_objects.filter_map(|rename| rename.new).collect()
}

/// By `sp_rename`, by a move to another schema, or by a history table that takes a table's rows.
pub fn name_changes_in(scan: &Scan) -> Vec<NameChange> {
    let tokens = &scan.tokens;
    let mut changes = Vec::new();
    for rename in renames_in(scan).into_iter().flatten() {
        let text = tokens.string(rename.old);
        let old = lex(&text).map(|it| it.dotted_name(0).0).unwrap_or_default();
        let owner = &old[..old.len().saturating_sub(1)];
        changes.push(NameChange {
            new: owner.iter().chain(&rename.new).cloned().collect(),
            may_be_table: !rename.is_of("COLUMN INDEX STATISTICS"),
            may_be_column: !rename.is_of("OBJECT INDEX STATISTICS"),
            old,
        });
    }
    let of_table = |old: &Mention, new| NameChange {
        // A schema that is not written is not known to match a rule.
        old: match &old.parts[..] {
            [.., schema, _] if !schema.is_empty() => old.parts.clone(),
            _ => vec![" ".to_owned(), old.name().to_owned()],
        },
        new,
        may_be_table: true,
        may_be_column: false,
    };
    for moved in transferred_in(scan) {
        let keyword = (0..moved.tokens.start).rfind(|&index| tokens.is(index, "TRANSFER"));
        let schema = tokens.name(before(keyword.unwrap_or_default(), 1));
        changes.push(of_table(moved, vec![schema, moved.name().to_owned()]));
    }
    let mut table = None;
    for mention in &scan.mentions {
        let start = mention.tokens.start;
        if tokens.follows(start, "TABLE") {
            table = Some(mention);
        } else if let Some(table) = table
            && tokens.reads(before(start, 2), &["HISTORY_TABLE", "="])
        {
            changes.push(of_table(table, mention.parts.clone()));
        }
    }
    changes
}

fn renames_in(scan: &Scan) -> Option<Vec<Rename>> {
    let calls = scan
        .mentions
        .iter()
        .filter(|it| listed(it.name(), "sp_rename"));
    calls
        .map(|call| Rename::read(&scan.tokens, call.tokens.end))
        .collect()
}

impl Rename {
    fn is_of(&self, kinds: &str) -> bool {
        self.kind
            .as_ref()
            .is_some_and(|kind| listed(kind.trim(), kinds))
    }

    fn read(tokens: &Tokens, mut index: usize) -> Option<Self> {
        const PARAMETERS: [&str; 3] = ["@objname", "@newname", "@objtype"];
        let mut values = [None; 3];
        for in_order in PARAMETERS {
            let is_named = tokens.is(index + 1, "=");
            let name = if is_named {
                tokens.text(index)
            } else {
                in_order
            };
            let position = PARAMETERS.iter().position(|known| listed(name, known))?;
            if is_named {
                index += 2;
            }
            if tokens.kind(index) != Some(TokenKind::Text) {
                return None;
            }
            values[position] = Some(index);
            if !tokens.is(index + 1, ",") {
                break;
            }
            index += 2;
        }
        let [old, new, kind] = values;
        Some(Self {
            old: old?,
            new: new.map(|new| tokens.string(new)),
            kind: kind.map(|kind| tokens.string(kind)),
        })
    }
}
