//! PostgreSQL's limits, type names and binary row format.

use sqlx::postgres::PgArgumentBuffer;
use sqlx::{Encode, Postgres};

use crate::connector::sql::{quote, quote_all};
use crate::connector::{Dialect, ExistingColumn};
use crate::mapping::Rule;
use crate::plan::Limits;
use crate::value::{Cell, ColumnType, Scalar};

/// PostgreSQL counts time from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

const LIMITS: Limits = Limits {
    name_bytes: 63,
    columns: 1600,
    row_bytes: Some(7600),
    nul_in_text: false,
    // 24 November 4714 BC.
    micros: -210_866_803_200_000_000..=i64::MAX,
    system_columns: &["tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"],
    ..Limits::ANY
};

pub struct PostgresDialect {
    pub schema: String,
}

impl PostgresDialect {
    pub fn new(schema: String) -> Self {
        Self { schema }
    }
}

impl Dialect for PostgresDialect {
    fn limits(&self) -> &Limits {
        &LIMITS
    }

    fn type_name(&self, ty: ColumnType) -> String {
        let name = match ty.scalar() {
            Scalar::Json => return "jsonb".into(),
            Scalar::Double => "double precision".into(),
            Scalar::Bytes => "bytea".into(),
            other => other.to_string().replace("decimal", "numeric"),
        };
        if matches!(ty, ColumnType::Array(_)) { name + "[]" } else { name }
    }

    fn table(&self, name: &str) -> String {
        format!("{}.{}", quote(&self.schema), quote(name))
    }

    fn begin(&self) -> &'static str {
        // A deferred constraint would fail the commit, where the bad row can no longer be found.
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE"
    }

    fn adds_foreign_keys_later(&self) -> bool {
        true
    }

    /// A small sample is enough to begin with: after a list of columns, autovacuum still analyses the whole table.
    fn analyze(&self, table: &str, columns: &[&str]) -> String {
        match columns {
            [] => format!("ANALYZE {}", self.table(table)),
            _ => format!(
                "SET LOCAL default_statistics_target = 10; ANALYZE {} ({})",
                self.table(table),
                quote_all(columns)
            ),
        }
    }

    fn fit(&self, rule: &mut Rule, column: &ExistingColumn) {
        if (rule.ty, column.ty) != (ColumnType::JSON_ARRAY, ColumnType::JSON) {
            rule.ty = column.ty;
        }
    }

    fn widen(&self, table: &str, column: &str, _from: ColumnType, to: ColumnType) -> Option<Vec<String>> {
        // By way of text, because a direct cast keeps only 15 digits of a double.
        let (column, to) = (quote(column), self.type_name(to));
        Some(vec![format!(
            "ALTER TABLE {} ALTER COLUMN {column} TYPE {to} USING {column}::text::{to}",
            self.table(table)
        )])
    }

    fn encode_row_start(&self, columns: usize, out: &mut Vec<u8>) {
        out.extend((columns as i16).to_be_bytes());
    }

    fn encode_cell(&self, ty: ColumnType, cell: &Cell<'_>, out: &mut Vec<u8>) {
        encode(ty.scalar(), cell, out);
    }
}

fn encode(scalar: Scalar, cell: &Cell<'_>, out: &mut Vec<u8>) {
    let mut field = |bytes: &[u8]| {
        out.extend((bytes.len() as i32).to_be_bytes());
        out.extend_from_slice(bytes);
    };
    match (cell, scalar) {
        (Cell::Null, _) => out.extend((-1i32).to_be_bytes()),
        (Cell::Text(text), _) => field(text.as_bytes()),
        (Cell::Bool(flag), _) => field(&[u8::from(*flag)]),
        (Cell::Int(n), Scalar::SmallInt) => field(&(*n as i16).to_be_bytes()),
        (Cell::Int(n), Scalar::Integer) => field(&(*n as i32).to_be_bytes()),
        (Cell::Int(n), _) => field(&n.to_be_bytes()),
        (Cell::Double(n), Scalar::Real) => field(&(*n as f32).to_be_bytes()),
        (Cell::Double(n), Scalar::Double) => field(&n.to_be_bytes()),
        // A numeric with no digits, whose sign says NaN, infinity or minus infinity.
        (Cell::Double(n), _) => field(&[
            0,
            0,
            0,
            0,
            if n.is_nan() {
                0xc0
            } else if *n > 0.0 {
                0xd0
            } else {
                0xf0
            },
            0,
            0,
            0,
        ]),
        (Cell::Decimal(decimal), _) => {
            let mut buffer = PgArgumentBuffer::default();
            // It fails only past limits that `Number` has refused, and an empty field is rejected.
            let encoded = Encode::<Postgres>::encode_by_ref(decimal, &mut buffer).is_ok();
            field(if encoded { &buffer } else { &[] });
        }
        (Cell::Timestamp(instant), _) => field(&(instant.timestamp_micros() - EPOCH_MICROS).to_be_bytes()),
        (Cell::Date(day), _) => field(&(day.to_epoch_days() - EPOCH_DAYS).to_be_bytes()),
        (Cell::Uuid(uuid), _) => field(uuid.as_bytes()),
        (Cell::Bytes(bytes), _) => field(bytes),
        (Cell::Json(json), _) => {
            const JSONB_VERSION: u8 = 1;
            out.extend((json.len() as i32 + 1).to_be_bytes());
            out.push(JSONB_VERSION);
            out.extend_from_slice(json);
        }
        (Cell::List(cells), _) => {
            let start = out.len();
            // The field's length, dimensions, null flag, element type, length and lower bound.
            let header = [0, 1, cells.contains(&Cell::Null).into(), oid(scalar), cells.len() as i32, 1];
            out.extend(header.into_iter().flat_map(i32::to_be_bytes));
            cells.iter().for_each(|cell| encode(scalar, cell, out));
            let length = (out.len() - start - 4) as i32;
            out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
    }
}

fn oid(scalar: Scalar) -> i32 {
    match scalar {
        Scalar::Boolean => 16,
        Scalar::Bytes => 17,
        Scalar::BigInt => 20,
        Scalar::SmallInt => 21,
        Scalar::Integer => 23,
        Scalar::Text => 25,
        Scalar::Real => 700,
        Scalar::Double => 701,
        Scalar::VarChar { .. } => 1043,
        Scalar::Date => 1082,
        Scalar::Timestamp { zoned: false, .. } => 1114,
        Scalar::Timestamp { zoned: true, .. } => 1184,
        Scalar::Decimal | Scalar::FixedDecimal { .. } => 1700,
        Scalar::Uuid => 2950,
        Scalar::Json => 3802,
    }
}
