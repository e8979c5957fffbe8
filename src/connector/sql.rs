//! The SQL that every target shares. Names are always quoted, and values are always bound.

use sqlx::{AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Row as _, Type};

use super::{Datum, Dialect, LoadTable, Row};
use crate::mapping::TableLayout;
use crate::text::list;
use crate::value::ColumnType;

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_all<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    list(names.into_iter().map(|name| quote(name.as_ref())))
}

/// `constraints` follow the columns, each on its own line.
pub fn create_table(dialect: &dyn Dialect, name: &str, table: &TableLayout, constraints: Vec<String>) -> String {
    let width = table.columns.iter().map(|column| quote(&column.name).chars().count()).max().unwrap_or(0).min(32);
    let columns = table.columns.iter().enumerate().map(|(at, column)| {
        let not_null = if table.key.contains(&at) { " NOT NULL" } else { "" };
        format!("{:width$} {}{not_null}", quote(&column.name), dialect.type_name(column.rule.ty))
    });
    format!(
        "CREATE TABLE {} (\n  {}\n)",
        dialect.table(name),
        columns.chain(constraints).collect::<Vec<_>>().join(",\n  ")
    )
}

pub fn add_column(dialect: &dyn Dialect, table: &str, column: &str, ty: ColumnType) -> String {
    format!("ALTER TABLE {} ADD COLUMN {} {}", dialect.table(table), quote(column), dialect.type_name(ty))
}

pub fn drop_table(dialect: &dyn Dialect, name: &str) -> String {
    format!("DROP TABLE {}", dialect.table(name))
}

pub fn rename_table(dialect: &dyn Dialect, from: &str, to: &str) -> String {
    format!("ALTER TABLE {} RENAME TO {}", dialect.table(from), quote(to))
}

/// The clause that turns an INSERT into an upsert.
pub(super) fn on_conflict(table: &LoadTable) -> String {
    let key = quote_all(table.key.iter().map(|&at| &table.columns[at]));
    // With nothing but a key, it is set to itself, so that the row still counts as written.
    let updated =
        (0..table.columns.len()).filter(|at| !table.key.contains(at) || table.key.len() == table.columns.len());
    let assignments = list(updated.map(|at| format!("{0} = excluded.{0}", quote(&table.columns[at]))));
    format!(" ON CONFLICT ({key}) DO UPDATE SET {assignments}")
}

/// Runs a statement on any of sqlx's databases.
pub(super) async fn query<DB>(
    connection: &mut DB::Connection,
    sql: &str,
    parameters: Vec<Datum>,
) -> sqlx::Result<Vec<Row>>
where
    DB: Database + sqlx::database::HasStatementCache,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
    usize: ColumnIndex<DB::Row>,
    for<'v> i64: Type<DB> + Encode<'v, DB> + Decode<'v, DB>,
    for<'v> String: Type<DB> + Encode<'v, DB> + Decode<'v, DB>,
    for<'v> Vec<u8>: Type<DB> + Encode<'v, DB> + Decode<'v, DB>,
{
    // An unnamed statement also works through a transaction pooler.
    let mut query = sqlx::query::<DB>(AssertSqlSafe(sql)).persistent(false);
    for parameter in parameters {
        query = match parameter {
            Datum::Int(n) => query.bind(n),
            Datum::Text(text) => query.bind(text),
            Datum::Bytes(bytes) => query.bind(bytes),
        };
    }
    let datum = |row: &DB::Row, at: usize| {
        row.try_get(at)
            .map(Datum::Int)
            .or_else(|_| row.try_get(at).map(Datum::Text))
            .or_else(|_| row.try_get(at).map(Datum::Bytes))
            .ok()
    };
    let rows = query.fetch_all(connection).await?;
    Ok(rows.iter().map(|row| Row((0..row.len()).map(|at| datum(row, at)).collect::<Vec<_>>().into_iter())).collect())
}
