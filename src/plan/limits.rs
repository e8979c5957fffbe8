//! What a target can hold. Planning and mapping go by this, and never ask which store it is.

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub name_bytes: usize,
    pub columns: usize,
    /// How much of a row must fit in one page, where there is such a limit.
    pub row_bytes: Option<u64>,
    pub native_arrays: bool,
    pub nul_in_text: bool,
    pub nan: bool,
    pub earliest_micros: i64,
    /// Names that the store keeps for itself.
    pub system_columns: &'static [&'static str],
    pub system_table_prefix: Option<&'static str>,
}

impl Limits {
    /// For exploring a source before there is a target.
    pub const ANY: Self = Self {
        name_bytes: 255,
        columns: 2000,
        row_bytes: None,
        native_arrays: true,
        nul_in_text: true,
        nan: true,
        earliest_micros: i64::MIN,
        system_columns: &[],
        system_table_prefix: None,
    };
}
