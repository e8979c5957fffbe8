//! What a target must do. Every target is transactional: rows commit together with the ledger.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Cast, Catalog, ExistingColumn, Rows};
use crate::error::{Error, ErrorKind, Result};
use crate::mapping::{ColumnLayout, Rule};
use crate::plan::Limits;
use crate::value::{Cell, ColumnType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Leaves no trace, not even an empty database file.
    Read,
    Write,
}

#[async_trait]
pub trait Target: Send + Sync {
    /// Such as `postgres pg1/analytics`. Never holds a secret.
    fn label(&self) -> String;

    fn dialect(&self) -> Arc<dyn Dialect>;

    /// How many sessions can write at once.
    fn writers(&self) -> usize;

    async fn session(&self, access: Access) -> Result<Box<dyn Session>>;

    async fn catalog(&self) -> Result<Catalog> {
        self.session(Access::Read).await?.catalog().await
    }
}

/// How a store spells things. It does no I/O.
pub trait Dialect: Send + Sync {
    fn limits(&self) -> &Limits;

    fn type_name(&self, ty: ColumnType) -> String;

    /// For a column of the primary key.
    fn key_type_name(&self, ty: ColumnType) -> String {
        self.type_name(ty)
    }

    /// What follows the columns in CREATE TABLE.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// Whether DDL ends the open transaction by committing it.
    fn commits_at_ddl(&self) -> bool {
        false
    }

    /// The index as a line of CREATE TABLE, on a store that cannot add it safely after the rows. Each
    /// column comes with whether it is in the primary key.
    fn inline_index(&self, _name: &str, _columns: &[(&ColumnLayout, bool)], _unique: bool) -> Option<String> {
        None
    }

    /// Renames each table in turn. Together the statements must take effect whole or not at all.
    fn rename_tables(&self, renames: &[(String, String)]) -> Vec<String> {
        renames
            .iter()
            .map(|(from, to)| format!("ALTER TABLE {} RENAME TO {}", self.table(from), super::sql::quote(to)))
            .collect()
    }

    /// A table's quoted name, with its schema.
    fn table(&self, name: &str) -> String;

    /// Starts a transaction that will write.
    fn begin(&self) -> &'static str;

    /// Whether a foreign key can be added once the rows are in.
    fn adds_foreign_keys_later(&self) -> bool;

    /// Gathers the statistics that the first queries need. `columns` are those of the key and the indexes.
    fn analyze(&self, table: &str, _columns: &[&str]) -> String {
        format!("ANALYZE {}", self.table(table))
    }

    /// The column that is there once one of this type has been created.
    fn column_for(&self, name: &str, ty: ColumnType) -> ExistingColumn {
        let declared = self.type_name(ty);
        ExistingColumn {
            name: name.into(),
            declared,
            ty,
            cast: None,
            required: false,
            generated: false,
            after_load: None,
        }
    }

    /// Makes a planned column's rule hold for the column that is really there.
    fn fit(&self, rule: &mut Rule, column: &ExistingColumn);

    /// The statements that widen a column and keep its values, if there are any that do.
    fn widen(&self, table: &str, column: &str, from: ColumnType, to: ColumnType) -> Option<Vec<String>>;

    fn encode_row_start(&self, columns: usize, out: &mut Vec<u8>);

    fn encode_cell(&self, ty: ColumnType, cell: &Cell<'_>, out: &mut Vec<u8>);
}

/// One connection. Dropping it rolls back whatever is open.
#[async_trait]
pub trait Session: Send {
    /// Runs one statement, with `$1`, `$2` for its parameters.
    async fn query(&mut self, sql: &str, parameters: Vec<Datum>) -> Result<Vec<Row>>;

    /// Like [`Self::query`], for an UPDATE. Returns how many rows matched.
    async fn change(&mut self, sql: &str, parameters: Vec<Datum>) -> Result<u64>;

    async fn execute(&mut self, sql: &str) -> Result<()>;

    async fn catalog(&mut self) -> Result<Catalog>;

    /// Writes the rows of these documents inside the open transaction. An error of the kind
    /// `BadRow` means that some row is at fault; the caller rolls back what was written.
    async fn write(&mut self, load: &Load, rows: &Rows, documents: Range<usize>) -> Result<()>;
}

/// Where the rows of each table of a layout go.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// Parents come before their children.
    pub tables: Vec<LoadTable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoadTable {
    pub name: String,
    pub columns: Vec<String>,
    pub types: Vec<ColumnType>,
    /// See [`ExistingColumn::cast`].
    pub casts: Vec<Option<Cast>>,
    pub key: Vec<usize>,
    pub write: Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Insert,
    /// For the first table: overwrite the row with the same key.
    Upsert,
    /// For its descendants: first delete the rows of the documents being written.
    ReplaceChildRows,
}

/// A trigger or a rule can drop a row without an error, and an upsert passes over a row whose key
/// equals ours only by its collation.
pub(super) fn expect_rows(table: &LoadTable, sent: u64, stored: u64) -> Result<()> {
    if sent == stored {
        return Ok(());
    }
    let or = if table.write == Write::Upsert { ", or it holds the key in another spelling" } else { "" };
    Err(Error::new(ErrorKind::BadRow, format!("a trigger or rule on {} dropped the row{or}", table.name)))
}

/// The values that the ledger and the catalogue are made of.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Read from left to right. NULL, and a value of another type, read as zero or empty.
#[derive(Debug)]
pub struct Row(pub(super) std::vec::IntoIter<Option<Datum>>);

impl Row {
    pub fn int(&mut self) -> i64 {
        if let Some(Some(Datum::Int(n))) = self.0.next() { n } else { 0 }
    }

    pub fn flag(&mut self) -> bool {
        self.int() != 0
    }

    /// Servers give the names in their catalogues as either.
    pub fn text(&mut self) -> String {
        String::from_utf8(self.bytes()).unwrap_or_default()
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        match self.0.next() {
            Some(Some(Datum::Bytes(bytes))) => bytes,
            Some(Some(Datum::Text(text))) => text.into(),
            _ => Vec::new(),
        }
    }
}
