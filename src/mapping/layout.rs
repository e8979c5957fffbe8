//! The tables that one collection becomes, with every column spelled out and checked.

use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::plan::naming::{Names, is_system_table};
use crate::plan::{Body, Child, Column, EXTRA, Each, Limits, MisfitRule, Table, Unnamed};
use crate::value::{ColumnType, FieldPath, Kind, Scalar};

/// The name of the key that a parent without one is given.
const GENERATED_KEY: &str = "_row";

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The root first, and each parent before its children.
    pub tables: Vec<TableLayout>,
    pub indexes: Vec<IndexLayout>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableLayout {
    pub name: String,
    pub role: TableRole,
    pub columns: Vec<ColumnLayout>,
    /// The primary key, as positions in `columns`. A child's begins with its parent's.
    pub key: Vec<usize>,
    pub skip: Vec<FieldPath>,
    pub unnamed: Unnamed,
    /// How messages name a row's object: `items[]`, or nothing for the document.
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableRole {
    Root,
    Child {
        parent: usize,
        from: FieldPath,
        each: Each,
    },
    /// Gets each document's key once, so that a repeated key is refused and does not overwrite.
    SeenKeys,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnLayout {
    pub name: String,
    pub origin: Origin,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Field(FieldPath),
    /// This part of the row's key comes from outside its object: from the parent's key, from its
    /// position or map key, or from the document's number.
    Lineage(usize),
    Extra,
}

/// How a value becomes a cell of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub ty: ColumnType,
    pub usual: Option<Kind>,
    pub misfit: MisfitRule,
    pub join: Option<String>,
    pub is_key: bool,
    /// Whether the store would turn text that spells a number into that number.
    pub recasts_numbers: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexLayout {
    pub table: usize,
    pub columns: Vec<String>,
    pub unique: bool,
}

impl Rule {
    pub fn plain(ty: ColumnType, usual: Option<Kind>, is_key: bool) -> Self {
        Self { ty, usual, misfit: MisfitRule::Reject, join: None, is_key, recasts_numbers: false }
    }
}

impl TableLayout {
    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|&at| self.columns[at].name.as_str())
    }

    pub fn label(&self, path: &FieldPath) -> String {
        label(&self.prefix, path)
    }
}

/// A field as messages name it, from the document down.
pub fn label(prefix: &str, path: &FieldPath) -> String {
    match (prefix, path.is_empty()) {
        (prefix, true) => prefix.into(),
        ("", false) => path.to_string(),
        (prefix, false) => format!("{prefix}.{path}"),
    }
}

impl Layout {
    pub fn new(table: &Table, limits: &Limits) -> Result<Self> {
        let mut layout = Self { tables: Vec::new(), indexes: Vec::new() };
        let mut names = check(&table.body, limits)?;
        let mut root = lay_out(&table.body, TableRole::Root, String::new(), Vec::new(), limits);
        let wrong = |problem: String| Error::other(problem).at(format!("table {}", table.body.name));
        for path in &table.key {
            let at = table.body.columns.iter().position(|column| column.from == *path);
            let at = at.ok_or_else(|| wrong(format!("the key `{path}` is not one of its columns")))?;
            let rule = &mut root.columns[at].rule;
            if root.key.contains(&at)
                || rule.join.is_some()
                || !matches!(rule.ty, ColumnType::One(scalar) if scalar != Scalar::Json)
            {
                return Err(wrong(format!(
                    "the key `{path}` must be listed once, and cannot be JSON, an array or joined"
                )));
            }
            rule.is_key = true;
            if rule.misfit != MisfitRule::Stop {
                rule.misfit = MisfitRule::Reject;
            }
            root.key.push(at);
        }
        if root.key.is_empty() && !table.body.children.is_empty() {
            let rule = Rule::plain(ColumnType::BIGINT, Some(Kind::Int), true);
            root.columns
                .insert(0, ColumnLayout { name: names.settle(GENERATED_KEY), origin: Origin::Lineage(0), rule });
            root.key.push(0);
        }
        layout.add(root, &table.body, limits)?;
        for index in &table.indexes {
            let fields = crate::text::list(&index.fields);
            let (body, columns) = table.index_columns(index).ok_or_else(|| {
                wrong(format!("the index on ({fields}) needs a plain column for each field, all in one table"))
            })?;
            let table = layout.tables.iter().position(|table| table.name == body.name).unwrap_or_default();
            layout.indexes.push(IndexLayout {
                table,
                columns: columns.iter().map(|column| column.name.clone()).collect(),
                unique: index.unique,
            });
        }
        Ok(layout)
    }

    fn add(&mut self, table: TableLayout, body: &Body, limits: &Limits) -> Result<()> {
        if !(1..=limits.columns).contains(&table.columns.len()) {
            return Err(Error::other(format!(
                "table {} has {} columns, and the target takes 1 to {}",
                table.name,
                table.columns.len(),
                limits.columns
            )));
        }
        let parent = self.tables.len();
        self.tables.push(table);
        for child in &body.children {
            let table = self
                .lay_out_child(parent, child, limits)
                .map_err(|error| error.at(format!("child table {}", child.body.name)))?;
            self.add(table, &child.body, limits)?;
        }
        Ok(())
    }

    fn lay_out_child(&self, parent_at: usize, child: &Child, limits: &Limits) -> Result<TableLayout> {
        let parent = &self.tables[parent_at];
        if ![0, parent.key.len()].contains(&child.parent_key.len()) {
            return Err(Error::other(format!(
                "parent_key needs {} names, one for each column of the parent's key",
                parent.key.len()
            )));
        }
        let mut names = check(&child.body, limits)?;
        let mut name = |given: Option<&String>, usual: String| match given {
            Some(name) if names.take(name) => Ok(name.clone()),
            Some(name) => Err(Error::other(format!("the name `{name}` is too long or used twice"))),
            None => Ok(names.settle(&usual)),
        };
        let mut lineage = Vec::new();
        for (part, column) in parent.key.iter().map(|&at| &parent.columns[at]).enumerate() {
            let inherited = parent.role != TableRole::Root && part + 1 < parent.key.len();
            let usual = if inherited {
                column.name.clone()
            } else {
                format!("{}_{}", parent.name, column.name.trim_start_matches('_'))
            };
            lineage.push(ColumnLayout {
                name: name(child.parent_key.get(part), usual)?,
                origin: Origin::Lineage(part),
                rule: column.rule.clone(),
            });
        }
        let (usual, rule) = match child.each {
            Each::Element => ("position", Rule::plain(ColumnType::One(Scalar::Integer), None, false)),
            Each::Key => ("key", Rule::plain(ColumnType::TEXT, None, false)),
        };
        lineage.push(ColumnLayout {
            name: name(child.position.as_ref(), usual.into())?,
            origin: Origin::Lineage(lineage.len()),
            rule,
        });
        let role = TableRole::Child { parent: parent_at, from: child.from.clone(), each: child.each };
        Ok(lay_out(&child.body, role, format!("{}[]", parent.label(&child.from)), lineage, limits))
    }

    pub fn root(&self) -> &TableLayout {
        &self.tables[0]
    }

    pub fn generates_key(&self) -> bool {
        self.root().columns.iter().any(|column| matches!(column.origin, Origin::Lineage(_)))
    }

    pub fn add_seen_keys(&mut self, name: String) {
        let root = self.root();
        let column =
            |(part, &at): (usize, &usize)| ColumnLayout { origin: Origin::Lineage(part), ..root.columns[at].clone() };
        let columns: Vec<_> = root.key.iter().enumerate().map(column).collect();
        let key = (0..columns.len()).collect();
        self.tables.push(TableLayout {
            name,
            role: TableRole::SeenKeys,
            columns,
            key,
            skip: Vec::new(),
            unnamed: Unnamed::Ignore,
            prefix: String::new(),
        });
    }
}

fn lay_out(
    body: &Body,
    role: TableRole,
    prefix: String,
    mut columns: Vec<ColumnLayout>,
    limits: &Limits,
) -> TableLayout {
    let key = (0..columns.len()).collect();
    columns.extend(body.columns.iter().map(|column| {
        let ty = match column.ty {
            ColumnType::Array(_) if !limits.native_arrays => ColumnType::JSON_ARRAY,
            ColumnType::One(Scalar::Decimal) => ColumnType::One(limits.decimal),
            ty => ty,
        };
        let rule = Rule { misfit: column.misfit, join: column.join.clone(), ..Rule::plain(ty, column.usual, false) };
        ColumnLayout { name: column.name.clone(), origin: Origin::Field(column.from.clone()), rule }
    }));
    if body.unnamed == Unnamed::Extra || body.columns.iter().any(|column| column.misfit == MisfitRule::Extra) {
        columns.push(ColumnLayout {
            name: EXTRA.into(),
            origin: Origin::Extra,
            rule: Rule::plain(ColumnType::JSON, None, false),
        });
    }
    TableLayout { name: body.name.clone(), role, columns, key, skip: body.skip.clone(), unnamed: body.unnamed, prefix }
}

/// Returns the names that the body takes.
fn check(body: &Body, limits: &Limits) -> Result<Names> {
    let wrong = |problem: String| Err(Error::other(problem).at(format!("table {}", body.name)));
    for name in std::iter::once(&body.name).chain(body.columns.iter().map(|column| &column.name)) {
        if !(1..=limits.name_bytes).contains(&name.len()) || name.contains(char::is_control) {
            return wrong(format!(
                "the name `{name}` must be 1 to {} bytes, without control characters",
                limits.name_bytes
            ));
        }
    }
    if is_system_table(&body.name, limits) {
        return wrong("names that begin like this are kept for the target and the ledger".into());
    }
    let mut names = Names::new(limits, limits.system_columns.iter().chain(&[EXTRA]));
    for Column { name, ty, join, .. } in &body.columns {
        if !names.take(name) {
            return wrong(format!("the column name `{name}` is already taken, or not allowed in the target"));
        }
        if join.as_ref().is_some_and(|separator| separator.is_empty() || !ty.is_text()) {
            return wrong(format!("to join, column {name} must be text and the separator must not be empty"));
        }
    }
    // A skip inside something that is copied whole would promise what does not happen.
    let copied: FxHashSet<_> = body
        .columns
        .iter()
        .map(|column| &column.from)
        .chain(body.children.iter().map(|child| &child.from))
        .map(|path| path.0.as_slice())
        .collect();
    if let Some(skip) = body.skip.iter().find(|skip| (0..=skip.0.len()).any(|depth| copied.contains(&skip.0[..depth])))
    {
        return wrong(format!(
            "`{skip}` is skipped, but it is also copied as part of a column or a child table; flatten that column, or skip the field in the child table"
        ));
    }
    Ok(names)
}
