//! Turns a schema into a plan that loses nothing.

use super::naming::{Names, is_system_table};
use super::{Body, Child, Column, EXTRA, Each, IfExists, Index, Limits, MisfitRule, NameStyle, Table};
use crate::schema::{Field, Schema};
use crate::value::{ColumnType, FieldPath, Kind, Number, Scalar, Segment};

/// One kind of value in this share of a field decides the column's type.
const USUAL_PERCENT: u64 = 95;

/// Each level of child tables adds a column to the key, and stores limit those.
const MAX_CHILD_DEPTH: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Arrays {
    /// Arrays of objects become child tables
    #[default]
    Tables,
    /// Every array becomes a JSON column
    Json,
}

/// The ways in which a field can land.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Column,
    Flatten,
    Json,
    Array,
    Joined,
    FirstElement,
    Child(Each),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suggester {
    pub limits: Limits,
    pub arrays: Arrays,
    pub names: NameStyle,
}

/// What is known while one field is placed.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// Whether the schema may have missed values.
    pub sampled: bool,
    pub depth: usize,
}

impl Suggester {
    /// `others` are the plan's other tables, whose names are taken.
    pub fn table(&self, from: &str, schema: &Schema, indexes: &[Index], others: &[Table]) -> Table {
        let scope = Scope { sampled: !schema.exact, depth: 0 };
        let mut body = Body::default();
        let id = schema.root.fields.get("_id").filter(|id| id.non_null() == schema.documents());
        let key: Vec<_> = id.map(|_| FieldPath::key("_id")).into_iter().collect();
        body.columns.extend(id.map(|id| key_column(FieldPath::key("_id"), id)));
        for (name, field) in schema.root.fields.iter().filter(|(name, _)| id.is_none() || *name != "_id") {
            self.place(&mut body, FieldPath::key(name), field, None, scope);
        }
        self.fit_width(&mut body, &schema.root, key.len());
        let mut table =
            Table { from: from.into(), filter: None, key, if_exists: IfExists::default(), indexes: Vec::new(), body };
        self.name_all(&mut table, others);
        table.indexes = indexes.iter().filter_map(|index| table.carry_over(index)).collect();
        table
    }

    /// The shapes that suit a field, the suggested one first.
    pub fn shapes(&self, field: &Field) -> Vec<Shape> {
        let mostly_objects =
            |field: &Field| field.count(Kind::Object) > 0 && is_usual(field.count(Kind::Object), field);
        let is_record = |field: &Field| mostly_objects(field) && !field.is_map() && !field.fields.is_empty();
        let rows = Shape::Child(Each::Element);
        if field.count(Kind::Array) > 0 {
            let items = field.items();
            let mut shapes = match families(&items).as_slice() {
                _ if is_record(&items) => vec![rows, Shape::Json, Shape::FirstElement],
                [(kind, _)] if scalar_for(*kind, &items) != Scalar::Json => {
                    vec![Shape::Array, rows, Shape::Json, Shape::Joined, Shape::FirstElement]
                }
                _ => vec![Shape::Json, rows, Shape::Joined, Shape::FirstElement],
            };
            if self.arrays == Arrays::Json {
                shapes.sort_by_key(|shape| *shape != Shape::Json);
            }
            shapes
        } else if is_record(field) {
            vec![Shape::Flatten, Shape::Json, rows, Shape::Child(Each::Key)]
        } else if mostly_objects(field) {
            vec![Shape::Json, Shape::Child(Each::Key), Shape::Flatten]
        } else if field.count(Kind::Object) > 0 {
            vec![Shape::Column, Shape::Flatten]
        } else {
            vec![Shape::Column]
        }
    }

    /// Adds the field to `body` in the given shape or the suggested one, as yet without names.
    pub(super) fn place(&self, body: &mut Body, path: FieldPath, field: &Field, shape: Option<Shape>, scope: Scope) {
        let shape = shape.unwrap_or_else(|| match self.shapes(field)[0] {
            Shape::Child(_) if scope.depth >= MAX_CHILD_DEPTH => Shape::Json,
            shape => shape,
        });
        match shape {
            Shape::Column => body.columns.push(scalar_column(path, field, scope)),
            Shape::Flatten => {
                field.fields.iter().for_each(|(key, inner)| self.place(body, path.child(key), inner, None, scope))
            }
            Shape::Json => {
                let has_lone_values = (1..field.non_null()).contains(&field.count(Kind::Array));
                body.columns
                    .push(Column::new(path, if has_lone_values { ColumnType::JSON_ARRAY } else { ColumnType::JSON }));
            }
            Shape::Array => {
                let element = scalar_column(path, &field.items(), scope);
                body.columns.push(Column { ty: ColumnType::Array(element.ty.scalar()), ..element });
            }
            Shape::Joined => {
                body.columns.push(Column { join: Some(",".into()), ..Column::new(path, ColumnType::TEXT) })
            }
            Shape::FirstElement => {
                self.place(body, path.with(Segment::Index(0)), &field.items(), None, scope);
                body.skip.push(path);
            }
            Shape::Child(each) => {
                let row = each.rows_of(field);
                let mut inner = Body { unnamed: body.unnamed, ..Body::default() };
                self.place(&mut inner, FieldPath::default(), &row, None, Scope { depth: scope.depth + 1, ..scope });
                self.fit_width(&mut inner, &row, 0);
                body.children.push(Child { from: path, each, parent_key: Vec::new(), position: None, body: inner });
            }
        }
    }

    /// Leaves the rarest fields to `_extra` when the target cannot take a column for each.
    fn fit_width(&self, body: &mut Body, row: &Field, key_columns: usize) {
        let field = |column: &Column| row.at(&column.from);
        let mut by_use: Vec<usize> = (key_columns..body.columns.len()).collect();
        by_use.sort_by_key(|&at| std::cmp::Reverse(field(&body.columns[at]).map_or(0, Field::non_null)));
        let room = self.limits.columns - MAX_CHILD_DEPTH - 8;
        let mut bytes = 0;
        let mut keep = vec![true; body.columns.len()];
        for (rank, at) in by_use.into_iter().enumerate() {
            let column = &body.columns[at];
            let (least, most) = self.limits.long_value_bytes.clone().into_inner();
            bytes += match column.ty {
                ColumnType::One(Scalar::BigInt | Scalar::Double | Scalar::Boolean | Scalar::Timestamp { .. }) => 8,
                _ => field(column)
                    .and_then(|field| field.text_bytes)
                    .map_or(most, |span| (span.max + 1).next_multiple_of(8).clamp(least, most)),
            };
            keep[at] = rank < room && self.limits.row_bytes.is_none_or(|most| bytes <= most);
        }
        let mut keep = keep.into_iter();
        body.columns.retain(|_| keep.next().unwrap_or(true));
    }

    /// Names every table and column that has no name yet.
    pub(super) fn name_all(&self, table: &mut Table, others: &[Table]) {
        let bodies = others.iter().chain([&*table]).flat_map(|table| table.body.all());
        let mut tables = Names::new(&self.limits, bodies.map(|body| &body.name));
        let wanted = self.names.name(&FieldPath::key(&table.from));
        let wanted = if is_system_table(&wanted, &self.limits) { format!("t_{wanted}") } else { wanted };
        self.name_body(&mut table.body, &wanted, &mut tables);
    }

    fn name_body(&self, body: &mut Body, wanted: &str, tables: &mut Names) {
        if body.name.is_empty() {
            body.name = tables.settle(wanted);
        }
        let taken = body
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .chain([EXTRA])
            .chain(self.limits.system_columns.iter().copied());
        let mut names = Names::new(&self.limits, taken);
        let mut unnamed: Vec<_> = body.columns.iter_mut().filter(|column| column.name.is_empty()).collect();
        let wanted: Vec<_> =
            unnamed.iter().map(|column| (column.from.clone(), self.names.name(&column.from))).collect();
        unnamed.iter_mut().zip(names.settle_all(&wanted)).for_each(|(column, name)| column.name = name);
        let mut children: Vec<_> = body.children.iter_mut().collect();
        children.sort_by(|a, b| a.from.cmp(&b.from));
        for child in children {
            self.name_body(&mut child.body, &format!("{}_{}", body.name, self.names.name(&child.from)), tables);
        }
    }
}

impl Each {
    /// What the rows of a child table on `field` are made from.
    pub fn rows_of(self, field: &Field) -> Field {
        match self {
            Self::Element => field.items(),
            Self::Key => field.entries(),
        }
    }
}

fn is_usual(count: u64, field: &Field) -> bool {
    count * 100 >= field.non_null() * USUAL_PERCENT
}

/// The field's kinds with all numbers counted as one, commonest first.
fn families(field: &Field) -> Vec<(Kind, u64)> {
    let (numbers, mut families): (Vec<_>, Vec<_>) = field.mix().into_iter().partition(|(kind, _)| kind.is_number());
    families.extend(numbers.first().map(|&(kind, _)| (kind, numbers.iter().map(|(_, count)| count).sum())));
    families.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    families
}

fn scalar_for(kind: Kind, field: &Field) -> Scalar {
    let ints_fit_doubles =
        field.ints.is_none_or(|span| [span.min, span.max].iter().all(|n| Number::Int(*n).exact_double().is_some()));
    match kind {
        Kind::Int | Kind::Double | Kind::Decimal => match (field.count(Kind::Decimal), field.count(Kind::Double)) {
            (0, 0) => Scalar::BigInt,
            (0, _) if ints_fit_doubles => Scalar::Double,
            _ => Scalar::Decimal,
        },
        Kind::Bool => Scalar::Boolean,
        Kind::Null | Kind::String | Kind::ObjectId => Scalar::Text,
        Kind::Date => Scalar::TIMESTAMPTZ,
        Kind::Uuid => Scalar::Uuid,
        Kind::Binary => Scalar::Bytes,
        Kind::Object | Kind::Array | Kind::Special => Scalar::Json,
    }
}

fn scalar_column(path: FieldPath, field: &Field, scope: Scope) -> Column {
    let families = families(field);
    let column = |scalar| Column::new(path, ColumnType::One(scalar));
    match *families.as_slice() {
        [] => column(Scalar::Text),
        [(kind, _)] => {
            let scalar = scalar_for(kind, field);
            Column {
                usual: (scope.sampled && !matches!(scalar, Scalar::Text | Scalar::Json)).then_some(kind),
                ..column(scalar)
            }
        }
        [(kind, count), ..] if is_usual(count, field) && scalar_for(kind, field) != Scalar::Json => {
            Column { usual: Some(kind), misfit: MisfitRule::Extra, ..column(scalar_for(kind, field)) }
        }
        _ if families.iter().any(|(kind, _)| scalar_for(*kind, field) == Scalar::Json) => column(Scalar::Json),
        _ => column(Scalar::Text),
    }
}

/// A key's column must take every key that was seen, so a mix of kinds is always text.
pub(super) fn key_column(path: FieldPath, field: &Field) -> Column {
    let scalar = match *field.mix().as_slice() {
        [(kind @ (Kind::Int | Kind::Bool | Kind::Date | Kind::Uuid | Kind::Binary), _)] => scalar_for(kind, field),
        _ => Scalar::Text,
    };
    Column { usual: field.usual(), ..Column::new(path, ColumnType::One(scalar)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suggest(lines: &str) -> Table {
        let suggester = Suggester { limits: Limits::ANY, arrays: Arrays::Tables, names: NameStyle::Snake };
        suggester.table("t", &Schema::of(lines), &[], &[])
    }

    #[test]
    fn the_type_holds_every_value_that_was_seen() {
        for (values, expected) in [
            (vec!["7", "5000000001"], "bigint"),
            (vec!["7", "2.5"], "double"),
            (vec!["9007199254740993", "2.5"], "decimal"),
            (vec!["7", "\"x\""], "text"),
            (vec!["7", "{\"a\":1}"], "json"),
            (vec!["\"a\"", "[\"b\"]", "[]"], "text[]"),
            (vec!["[1]", "[\"b\"]"], "json"),
            (vec!["[[1]]"], "json"),
            (vec!["{}"], "json"),
            (vec!["null"], "text"),
        ] {
            let lines: String = values.iter().map(|value| format!("{{\"v\":{value}}}\n")).collect();
            assert_eq!(suggest(&lines).body.columns[0].ty.to_string(), expected, "{values:?}");
        }
    }

    #[test]
    fn one_odd_value_in_twenty_goes_to_extra() {
        let column = |numbers| suggest(&("{\"v\":1}\n".repeat(numbers) + "{\"v\":\"n/a\"}")).body.columns.remove(0);
        assert_eq!((column(19).ty, column(19).misfit), (ColumnType::BIGINT, MisfitRule::Extra));
        assert_eq!(column(18).ty, ColumnType::TEXT);
    }
}
