//! SQLite's limits, its type affinities, and the form in which cells wait to be bound.

use crate::connector::sql::quote;
use crate::connector::{Dialect, ExistingColumn};
use crate::mapping::Rule;
use crate::plan::Limits;
use crate::value::{Cell, ColumnType, Scalar};

const LIMITS: Limits = Limits { native_arrays: false, nan: false, system_table_prefix: Some("sqlite_"), ..Limits::ANY };

/// What SQLite turns a value into when it is stored, decided by the column's declared type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Affinity {
    Integer,
    Text,
    None,
    Real,
    Numeric,
}

impl Affinity {
    fn of(declared: &str) -> Self {
        let declared = declared.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match declared.as_str() {
            _ if has(&["INT"]) => Self::Integer,
            _ if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            "" | "ANY" => Self::None,
            _ if has(&["BLOB"]) => Self::None,
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            _ => Self::Numeric,
        }
    }
}

/// The type that a declaration most likely means.
pub fn portable(declared: &str) -> ColumnType {
    ColumnType::One(match (Affinity::of(declared), declared.parse::<Scalar>()) {
        (Affinity::Integer, _) => Scalar::BigInt,
        (Affinity::Real, _) => Scalar::Double,
        (Affinity::Numeric, Ok(scalar)) if scalar.is_number() => Scalar::Double,
        (Affinity::Numeric, Ok(Scalar::Timestamp { .. })) => Scalar::TIMESTAMPTZ,
        (Affinity::Numeric, Ok(scalar)) => scalar,
        _ => Scalar::Text,
    })
}

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    /// Decimals are text, because every numeric affinity rounds them to a double.
    fn type_name(&self, ty: ColumnType) -> String {
        match ty {
            ColumnType::One(Scalar::Boolean) => "BOOLEAN",
            ColumnType::One(scalar) if scalar.is_integer() => "INTEGER",
            ColumnType::One(Scalar::Real | Scalar::Double) => "REAL",
            ColumnType::One(Scalar::Bytes) => "BLOB",
            _ => "TEXT",
        }
        .into()
    }

    fn table(&self, name: &str) -> String {
        quote(name)
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn adds_foreign_keys_later(&self) -> bool {
        false
    }

    fn fit(&self, rule: &mut Rule, column: &ExistingColumn) {
        let (real, planned) = (Affinity::of(&column.declared), Affinity::of(&self.type_name(rule.ty)));
        let suits = match real {
            Affinity::None => true,
            Affinity::Integer => planned == Affinity::Integer || rule.ty == ColumnType::One(Scalar::Boolean),
            Affinity::Numeric => {
                (planned == Affinity::Integer && column.ty.scalar().is_number())
                    || rule.ty.scalar() == column.ty.scalar()
            }
            Affinity::Text | Affinity::Real => planned == real,
        };
        if !suits {
            rule.ty = column.ty;
        }
        rule.recasts_numbers = real == Affinity::Numeric;
    }

    fn widen(&self, table: &str, column: &str, from: ColumnType, to: ColumnType) -> Option<Vec<String>> {
        let (table, column, to) = (quote(table), quote(column), self.type_name(to));
        if self.type_name(from) == to {
            return Some(Vec::new());
        }
        // SQLite would write a double as text with fewer digits than it has.
        from.scalar().is_integer().then(|| {
            vec![
                format!("ALTER TABLE {table} ADD COLUMN _migrate_tui_wider {to}"),
                format!("UPDATE {table} SET _migrate_tui_wider = {column}"),
                format!("ALTER TABLE {table} DROP COLUMN {column}"),
                format!("ALTER TABLE {table} RENAME COLUMN _migrate_tui_wider TO {column}"),
            ]
        })
    }

    fn encode_row_start(&self, _columns: usize, _out: &mut Vec<u8>) {}

    fn encode_cell(&self, _ty: ColumnType, cell: &Cell<'_>, out: &mut Vec<u8>) {
        match cell {
            Cell::Null => Stored::Null.encode(out),
            Cell::Bool(flag) => Stored::Integer((*flag).into()).encode(out),
            Cell::Int(n) => Stored::Integer(*n).encode(out),
            Cell::Double(n) => Stored::Real(*n).encode(out),
            Cell::Text(text) => Stored::Text(text.as_bytes()).encode(out),
            Cell::Json(json) => Stored::Text(json).encode(out),
            Cell::Bytes(bytes) => Stored::Blob(bytes).encode(out),
            other => Stored::Text(other.to_string().as_bytes()).encode(out),
        }
    }
}

/// A value in one of SQLite's storage classes: a tag, eight bytes, then any text or blob.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl<'a> Stored<'a> {
    fn encode(self, out: &mut Vec<u8>) {
        let (tag, word, tail): (u8, u64, &[u8]) = match self {
            Self::Null => (0, 0, &[]),
            Self::Integer(n) => (1, n.cast_unsigned(), &[]),
            Self::Real(n) => (2, n.to_bits(), &[]),
            Self::Text(text) => (3, text.len() as u64, text),
            Self::Blob(blob) => (4, blob.len() as u64, blob),
        };
        out.push(tag);
        out.extend(word.to_le_bytes());
        out.extend_from_slice(tail);
    }

    pub fn decode_all(mut encoded: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let tag = *encoded.split_off_first()?;
            let word = u64::from_le_bytes(encoded.split_off(..8)?.try_into().ok()?);
            Some(match tag {
                0 => Self::Null,
                1 => Self::Integer(word.cast_signed()),
                2 => Self::Real(f64::from_bits(word)),
                3 => Self::Text(encoded.split_off(..word as usize)?),
                _ => Self::Blob(encoded.split_off(..word as usize)?),
            })
        })
    }
}
