//! What is in a target already.

use crate::value::ColumnType;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    pub tables: Vec<ExistingTable>,
    /// The names of tables, indexes and whatever else shares their name space.
    pub names: Vec<String>,
    pub can_create: bool,
    /// Statements that must run before a table can be created.
    pub setup: Vec<String>,
    /// Whether names that differ only in ASCII case mean the same thing.
    pub folds_case: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExistingTable {
    pub name: String,
    pub is_view: bool,
    pub can_insert: bool,
    pub can_drop: bool,
    pub columns: Vec<ExistingColumn>,
    /// The primary key first.
    pub unique_keys: Vec<Vec<String>>,
    /// The tables that its foreign keys point to.
    pub references: Vec<String>,
    /// The views, and the tables with foreign keys, that need it.
    pub dependents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExistingColumn {
    pub name: String,
    /// The type in the store's words.
    pub declared: String,
    pub ty: ColumnType,
    /// The type that the store must convert our values to, where it cannot take them as they are.
    pub cast: Option<String>,
    /// NOT NULL, with no default.
    pub required: bool,
    pub generated: bool,
    /// Moves the column's sequence past the copied values.
    pub after_load: Option<String>,
}

impl Catalog {
    pub fn same_name(&self, a: &str, b: &str) -> bool {
        a == b || (self.folds_case && a.eq_ignore_ascii_case(b))
    }

    pub fn table(&self, name: &str) -> Option<&ExistingTable> {
        self.tables.iter().find(|table| self.same_name(&table.name, name))
    }
}

impl ExistingTable {
    /// The column of that name, or else the one that differs only in case.
    pub fn column(&self, name: &str) -> Option<&ExistingColumn> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }
}
