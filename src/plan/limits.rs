//! What a target can hold. Planning and mapping go by this, and never ask which store it is.

use std::ops::RangeInclusive;

use crate::value::{JsonNumbers, Scalar};

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub name_bytes: usize,
    pub greatest_name_character: char,
    pub columns: usize,
    /// How much of a row must fit in one page, where there is such a limit.
    pub row_bytes: Option<u64>,
    /// What a text or JSON value takes of that, since a long one moves out and leaves a pointer.
    pub long_value_bytes: RangeInclusive<u64>,
    pub native_arrays: bool,
    pub nul_in_text: bool,
    pub nan: bool,
    pub infinity: bool,
    /// What a decimal without a size becomes.
    pub decimal: Scalar,
    pub json_numbers: JsonNumbers,
    /// The instants that it can hold, counted from 1970.
    pub micros: RangeInclusive<i64>,
    /// Names that the store keeps for itself.
    pub system_columns: &'static [&'static str],
    pub system_table_prefix: Option<&'static str>,
}

impl Limits {
    /// For exploring a source before there is a target.
    pub const ANY: Self = Self {
        name_bytes: 255,
        greatest_name_character: char::MAX,
        columns: 2000,
        row_bytes: None,
        long_value_bytes: 0..=24,
        native_arrays: true,
        nul_in_text: true,
        nan: true,
        infinity: true,
        decimal: Scalar::Decimal,
        json_numbers: JsonNumbers::All,
        micros: i64::MIN..=i64::MAX,
        system_columns: &[],
        system_table_prefix: None,
    };
}
