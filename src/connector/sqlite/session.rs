//! One SQLite connection, and how rows go through it.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions};
use sqlx::{Arguments, AssertSqlSafe, Connection, Executor, SqliteConnection};

use super::dialect::Stored;
use crate::connector::sql::{self, quote, quote_all};
use crate::connector::target::expect_rows;
use crate::connector::{Access, Catalog, Datum, Load, Row, Rows, Session, Write};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::text::list;

/// Every statement is a trip to the driver's thread, so each carries about this many values.
const VALUES_PER_STATEMENT: usize = 8192;
const CACHE_KIB: &str = "-32768";

pub struct SqliteSession {
    connection: SqliteConnection,
    pub(super) writable: bool,
    /// For each table written so far, the statements that make its foreign keys immediate.
    checks: rustc_hash::FxHashMap<String, String>,
}

impl SqliteSession {
    pub async fn open(path: &Path, access: Access) -> Result<Self> {
        let options = SqliteConnectOptions::new().busy_timeout(Duration::from_secs(10)).pragma("cache_size", CACHE_KIB);
        // Even a reader opens the file for writing, to roll back the journal of a killed run.
        let options = if access == Access::Read && !path.exists() {
            options.in_memory(true)
        } else {
            options.filename(path).create_if_missing(true)
        };
        let may_write = |path: &Path| !path.exists() || rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
        let writable = may_write(path) && path.parent().is_none_or(may_write);
        Ok(Self {
            connection: SqliteConnection::connect_with(&options).await.map_err(classify)?,
            writable,
            checks: Default::default(),
        })
    }

    /// Runs `head (?, ?), (?, ?) tail` until the values are used up. Returns the rows changed.
    async fn run_rows(
        &mut self,
        head: &str,
        tail: &str,
        width: usize,
        mut rows: u64,
        mut values: impl Iterator<Item = Stored<'_>>,
    ) -> Result<u64> {
        let row = format!("({})", list(std::iter::repeat_n("?", width)));
        let mut changed = 0;
        while rows > 0 {
            // Powers of two keep the number of distinct statements to prepare small.
            let count = 1 << rows.min((VALUES_PER_STATEMENT / width).max(1) as u64).ilog2();
            let mut arguments = SqliteArguments::default();
            arguments.reserve(count * width, 0);
            for value in values.by_ref().take(count * width) {
                match value {
                    Stored::Null => arguments.add(None::<i64>),
                    Stored::Integer(n) => arguments.add(n),
                    Stored::Real(n) => arguments.add(n),
                    Stored::Text(text) => {
                        simdutf8::basic::from_utf8(text).map_err(Into::into).and_then(|text| arguments.add(text))
                    }
                    Stored::Blob(blob) => arguments.add(blob),
                }
                .context("cannot bind a value")?;
            }
            let statement = format!("{head} VALUES {}{tail}", vec![row.as_str(); count].join(","));
            changed += sqlx::query_with(AssertSqlSafe(statement), arguments)
                .execute(&mut self.connection)
                .await
                .map_err(classify)?
                .rows_affected();
            rows -= count as u64;
        }
        Ok(changed)
    }
}

#[async_trait]
impl Session for SqliteSession {
    async fn query(&mut self, sql: &str, parameters: Vec<Datum>) -> Result<Vec<Row>> {
        sql::query::<sqlx::Sqlite>(&mut self.connection, sql, parameters).await.map_err(classify)
    }

    async fn change(&mut self, sql: &str, parameters: Vec<Datum>) -> Result<u64> {
        Ok(sql::bound::<sqlx::Sqlite>(sql, parameters)
            .execute(&mut self.connection)
            .await
            .map_err(classify)?
            .rows_affected())
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await.map(drop).map_err(classify)
    }

    async fn catalog(&mut self) -> Result<Catalog> {
        super::catalog::read(self).await
    }

    async fn write(&mut self, load: &Load, rows: &Rows, documents: Range<usize>) -> Result<()> {
        for (at, table) in load.tables.iter().enumerate() {
            let (encoded, sent) = rows.slice(at, &documents);
            if !self.checks.contains_key(&table.name) {
                let checks = super::catalog::immediate_checks(self, &table.name).await?;
                self.checks.insert(table.name.clone(), checks);
            }
            // A rollback takes the triggers with it, so they are asked for every time.
            if let Some(checks) = self.checks.get(&table.name).filter(|checks| !checks.is_empty()).cloned() {
                self.execute(&checks).await?;
            }
            let mut tail = String::new();
            if table.write == Write::Upsert {
                tail = sql::on_conflict(table, " COLLATE BINARY");
                let cells: Vec<_> = Stored::decode_all(encoded).collect();
                let keys: Vec<_> =
                    cells.chunks(table.columns.len()).flat_map(|row| table.key.iter().map(|&at| row[at])).collect();
                for child in load.tables.iter().rev().filter(|child| child.write == Write::ReplaceChildRows) {
                    let head = format!(
                        "DELETE FROM {} WHERE ({}) IN (SELECT * FROM (",
                        quote(&child.name),
                        quote_all(&child.columns[..table.key.len()])
                    );
                    self.run_rows(&head, "))", table.key.len(), sent, keys.clone().into_iter()).await?;
                }
            }
            // OR ABORT overrides a table's own ON CONFLICT IGNORE or REPLACE, which would lose rows.
            let head = format!("INSERT OR ABORT INTO {} ({})", quote(&table.name), quote_all(&table.columns));
            let stored = self.run_rows(&head, &tail, table.columns.len(), sent, Stored::decode_all(encoded)).await?;
            expect_rows(table, sent, stored)?;
        }
        Ok(())
    }
}

fn classify(error: sqlx::Error) -> Error {
    const BUSY: u8 = 5;
    const LOCKED: u8 = 6;
    const TOO_BIG: u8 = 18;
    const CONSTRAINT: u8 = 19;
    const MISMATCH: u8 = 20;
    let Some(sqlite) = error.as_database_error() else { return Error::other(error).at("SQLite") };
    // The low byte of an extended code is the primary one.
    match sqlite.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code as u8) {
        Some(TOO_BIG | CONSTRAINT | MISMATCH) => Error::new(ErrorKind::BadRow, sqlite.message()),
        Some(BUSY | LOCKED) => Error::new(ErrorKind::Connection, "another program has the SQLite file locked"),
        _ => Error::other(sqlite.message()).at("SQLite"),
    }
}
