//! MySQL's limits and type names, and the DDL that is its own.

use crate::connector::sql::quote;
use crate::connector::{Dialect, ExistingColumn};
use crate::error::{Error, Result};
use crate::mapping::{ColumnLayout, Rule};
use crate::plan::Limits;
use crate::text::list;
use crate::value::{Cell, ColumnType, JsonNumbers, Scalar};

/// An index takes 3,072 bytes, and a character may take four.
const INDEX_CHARACTERS: usize = 768;
const KEY_CHARACTERS: usize = 255;

const LIMITS: Limits = Limits {
    name_bytes: 64,
    greatest_name_character: '\u{ffff}',
    columns: 1017,
    // Half of InnoDB's page, less room for the key.
    row_bytes: Some(6000),
    long_value_bytes: 41..=41,
    native_arrays: false,
    nan: false,
    infinity: false,
    decimal: Scalar::FixedDecimal { precision: 65, scale: 30 },
    // The years 1000 to 9999.
    micros: -30_610_224_000_000_000..=253_402_300_799_999_999,
    system_columns: &["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"],
    ..Limits::ANY
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Mysql,
    MariaDb,
}

impl Flavour {
    /// Refuses a server that lacks the collation or the upsert that we use.
    pub fn of(version: &str) -> Result<Self> {
        let numbers: Vec<u32> =
            version.split(|c: char| !c.is_ascii_digit()).take(3).filter_map(|part| part.parse().ok()).collect();
        let (flavour, least) =
            if version.contains("MariaDB") { (Self::MariaDb, [10, 5, 0]) } else { (Self::Mysql, [8, 0, 19]) };
        match numbers.as_slice() < least.as_slice() {
            true => Err(Error::other(format!("the server is version {version}"))
                .advise("It must be MySQL 8.0.19 or MariaDB 10.5, or later")),
            false => Ok(flavour),
        }
    }
}

pub struct MysqlDialect {
    pub flavour: Flavour,
    /// The most that the server takes in one statement.
    pub packet_bytes: usize,
    limits: Limits,
}

impl MysqlDialect {
    pub fn new(flavour: Flavour, json_numbers: JsonNumbers, packet_bytes: usize) -> Self {
        Self { flavour, packet_bytes, limits: Limits { json_numbers, ..LIMITS } }
    }
}

impl Dialect for MysqlDialect {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn type_name(&self, ty: ColumnType) -> String {
        let ColumnType::One(scalar) = ty else { return "json".into() };
        match scalar {
            Scalar::Boolean => "tinyint(1)".into(),
            Scalar::Integer => "int".into(),
            Scalar::Real => "float".into(),
            Scalar::Decimal => LIMITS.decimal.to_string(),
            Scalar::Text => "longtext".into(),
            Scalar::Timestamp { digits, .. } => format!("datetime({digits})"),
            Scalar::Uuid => "char(36)".into(),
            Scalar::Bytes => "longblob".into(),
            other => other.to_string(),
        }
    }

    fn key_type_name(&self, ty: ColumnType) -> String {
        match ty {
            ColumnType::TEXT => format!("varchar({KEY_CHARACTERS})"),
            ColumnType::One(Scalar::Bytes) => format!("varbinary({KEY_CHARACTERS})"),
            other => self.type_name(other),
        }
    }

    fn table(&self, name: &str) -> String {
        quote(name)
    }

    /// Any other collation would take `a`, `A` and `a ` for one key.
    fn table_options(&self) -> &'static str {
        match self.flavour {
            Flavour::Mysql => " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin",
            Flavour::MariaDb => " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin",
        }
    }

    fn begin(&self) -> &'static str {
        "START TRANSACTION"
    }

    fn commits_at_ddl(&self) -> bool {
        true
    }

    fn adds_foreign_keys_later(&self) -> bool {
        false
    }

    fn inline_index(&self, name: &str, columns: &[(&ColumnLayout, bool)], unique: bool) -> Option<String> {
        let prefix = (INDEX_CHARACTERS / columns.len().max(1) - 1).min(KEY_CHARACTERS);
        let part = |&(column, in_key): &(&ColumnLayout, bool)| match column.rule.ty {
            ColumnType::TEXT | ColumnType::One(Scalar::Bytes) if !in_key || prefix < KEY_CHARACTERS => {
                format!("{}({prefix})", quote(&column.name))
            }
            _ => quote(&column.name),
        };
        Some(format!(
            "{}INDEX {} ({})",
            if unique { "UNIQUE " } else { "" },
            quote(name),
            list(columns.iter().map(part))
        ))
    }

    fn analyze(&self, table: &str, _columns: &[&str]) -> String {
        format!("ANALYZE TABLE {}", quote(table))
    }

    /// One statement, so that it happens whole or not at all.
    fn rename_tables(&self, renames: &[(String, String)]) -> Vec<String> {
        let all = list(renames.iter().map(|(from, to)| format!("{} TO {}", quote(from), quote(to))));
        (!renames.is_empty()).then(|| format!("RENAME TABLE {all}")).into_iter().collect()
    }

    fn fit(&self, rule: &mut Rule, column: &ExistingColumn) {
        let is_json_in_text =
            rule.ty.scalar() == Scalar::Json && matches!(column.ty, ColumnType::TEXT | ColumnType::JSON);
        let as_planned = [self.type_name(rule.ty), self.key_type_name(rule.ty)].contains(&column.declared);
        if !is_json_in_text && !as_planned {
            rule.ty = column.ty;
        }
    }

    /// MySQL would round a double on its way to a decimal.
    fn widen(&self, table: &str, column: &str, from: ColumnType, to: ColumnType) -> Option<Vec<String>> {
        let is_exact = !matches!(from.scalar(), Scalar::Real | Scalar::Double);
        is_exact.then(|| vec![format!("ALTER TABLE {} MODIFY {} {}", quote(table), quote(column), self.type_name(to))])
    }

    fn encode_row_start(&self, _columns: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(super::literal::ROW_START);
    }

    fn encode_cell(&self, _ty: ColumnType, cell: &Cell<'_>, out: &mut Vec<u8>) {
        super::literal::encode(cell, out);
    }
}
