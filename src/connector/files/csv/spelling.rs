//! The ways in which a column may spell its values. One is chosen only if every cell follows it.

use std::borrow::Cow;

use chrono::{Datelike, NaiveDate, NaiveTime};

use crate::value::{Number, Scalar, is_json_number, time};

const FIRST_VALUES: u64 = 100;
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Boolean,
    /// `1,234.5` or `1.234,5`, with or without the groups.
    Number {
        point: char,
    },
    Iso,
    /// A chrono pattern, which a time may follow.
    Date(&'static str),
}

pub enum Parsed<'a> {
    Boolean(bool),
    /// As JSON spells it.
    Number(Cow<'a, str>),
    Instant(time::Instant),
}

impl PartialEq for Parsed<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Instant(a), Self::Instant(b)) => a == b,
            _ => false,
        }
    }
}

impl Spelling {
    pub const ALL: [Self; 17] = [
        Self::Boolean,
        Self::Number { point: '.' },
        Self::Number { point: ',' },
        Self::Iso,
        Self::Date("%Y-%m-%d"),
        Self::Date("%Y/%m/%d"),
        Self::Date("%Y.%m.%d"),
        Self::Date("%d.%m.%Y"),
        Self::Date("%d/%m/%Y"),
        Self::Date("%m/%d/%Y"),
        Self::Date("%d-%m-%Y"),
        Self::Date("%m-%d-%Y"),
        Self::Date("%d %B %Y"),
        Self::Date("%d-%B-%Y"),
        Self::Date("%B %d, %Y"),
        Self::Date("%B %d %Y"),
        Self::Date("%d/%B/%Y"),
    ];

    /// `cell` is trimmed.
    pub fn parse(self, cell: &str) -> Option<Parsed<'_>> {
        match self {
            Self::Boolean => ["false", "true"]
                .iter()
                .position(|word| cell.eq_ignore_ascii_case(word))
                .map(|at| Parsed::Boolean(at == 1)),
            Self::Number { point } => number(cell, point).map(Parsed::Number),
            Self::Iso => time::parse(cell).filter(|at| at.year() >= 1000).map(Parsed::Instant),
            Self::Date(pattern) => {
                // A year of two digits could be in any century.
                let (day, rest) =
                    NaiveDate::parse_and_remainder(cell, pattern).ok().filter(|(day, _)| day.year() >= 1000)?;
                let time = match rest.strip_prefix([' ', 'T']).or(rest.strip_prefix(", ")) {
                    Some(time) => TIMES.iter().find_map(|pattern| NaiveTime::parse_from_str(time, pattern).ok())?,
                    None => rest.is_empty().then_some(NaiveTime::MIN)?,
                };
                Some(day.and_time(time).and_utc())
                    .filter(|at| at.timestamp_subsec_nanos() < 1_000_000_000)
                    .map(Parsed::Instant)
            }
        }
    }
}

/// `007`, `+1` and `12e3` are codes.
fn number(cell: &str, point: char) -> Option<Cow<'_, str>> {
    let is_group_mark = |c: char| c != point && matches!(c, ',' | '.' | '\'' | '\u{a0}' | '\u{202f}');
    let (whole, fraction) = cell.split_at(cell.find(point).unwrap_or(cell.len()));
    let digits = if whole.contains(is_group_mark) || (point != '.' && !fraction.is_empty()) {
        let mut groups = whole.split(is_group_mark);
        let first = groups.next()?.trim_start_matches('-');
        let is_grouped = whole.contains(is_group_mark);
        (!is_grouped || ((1..=3).contains(&first.len()) && first != "0" && groups.all(|group| group.len() == 3)))
            .then_some(())?;
        Cow::Owned(whole.replace(is_group_mark, "") + &fraction.replacen(point, ".", 1))
    } else {
        cell.into()
    };
    let is_code = digits.contains(['e', 'E']) && !digits.contains('.') && !digits[1..].contains(['-', '+']);
    (is_json_number(&digits) && !is_code && digits != "-0").then_some(digits)
}

/// What one column's cells have shown so far.
pub struct Evidence {
    /// The spellings that every cell follows.
    possible: Vec<Spelling>,
    /// For each spelling, a cell that it reads otherwise than the first possible one did.
    disputed: Vec<(Spelling, String)>,
    pub values: u64,
    /// How many of the first values are plain numbers.
    numbers: u64,
    /// The cell that left no spelling possible.
    spoiler: Option<String>,
    /// What the values need, by the first spelling that was possible when they were read.
    needs: Needs,
}

#[derive(Default)]
struct Needs {
    fraction: bool,
    wide_integer: bool,
    decimal: bool,
    time: bool,
    zone: bool,
    nanoseconds: bool,
}

/// How exports write a missing value in a column that is not text.
pub fn is_null(cell: &str) -> bool {
    cell.is_empty() || cell == "\\N" || cell.eq_ignore_ascii_case("null")
}

impl Evidence {
    pub fn new() -> Self {
        Self {
            possible: Spelling::ALL.into(),
            disputed: Vec::new(),
            values: 0,
            numbers: 0,
            spoiler: None,
            needs: Needs::default(),
        }
    }

    pub fn add(&mut self, cell: &str) {
        self.values += u64::from(!cell.is_empty());
        self.numbers += u64::from(self.values <= FIRST_VALUES && is_json_number(cell));
        if self.possible.is_empty() || is_null(cell) {
            return;
        }
        let mut first = None;
        self.possible.retain(|spelling| {
            let Some(parsed) = spelling.parse(cell) else { return false };
            match &first {
                Some(first) if *first != parsed && self.disputed.iter().all(|(known, _)| known != spelling) => {
                    self.disputed.push((*spelling, cell.into()))
                }
                Some(_) => {}
                None => first = Some(parsed),
            }
            true
        });
        if first.is_none() {
            self.spoiler = Some(cell.into());
        }
        let needs = &mut self.needs;
        match first {
            Some(Parsed::Number(digits)) => match digits.parse::<i64>() {
                Ok(integer) => needs.wide_integer |= Number::Int(integer).exact_double().is_none(),
                Err(_) => {
                    let is_short = digits.len() <= 15 && !digits.contains(['e', 'E']);
                    needs.fraction = true;
                    needs.decimal |= !is_short
                        && (!digits.contains(['.', 'e', 'E'])
                            || Number::parse(&digits).is_none_or(|n| n.exact_double().is_none()));
                }
            },
            Some(Parsed::Instant(at)) => {
                let time = cell.split_once(':').map(|(_, time)| time);
                needs.time |= time.is_some();
                needs.zone |= time.is_some_and(|time| time.contains(['Z', 'z', '+', '-', 'U']));
                needs.nanoseconds |= !at.timestamp_subsec_nanos().is_multiple_of(1000);
            }
            _ => {}
        }
    }

    /// The cell that keeps a column of numbers text, unless it is a code like them.
    pub fn odd_one_out(&self) -> Option<&str> {
        let is_code = |cell: &&str| cell.bytes().all(|byte| byte.is_ascii_digit());
        self.spoiler.as_deref().filter(|cell| self.numbers * 2 > self.values.min(FIRST_VALUES) && !is_code(cell))
    }

    /// The spelling and the type, or None for text. Fails with a cell that can be read in two ways.
    pub fn verdict(&self, usual_point: Option<char>) -> Result<Option<(Spelling, Scalar)>, &str> {
        let Some(&spelling) = self.possible.first().filter(|_| self.possible.len() < Spelling::ALL.len()) else {
            return Ok(None);
        };
        let dispute = self.disputed.iter().find(|(other, _)| self.possible[1..].contains(other));
        if let Some((_, cell)) = dispute
            && !matches!(spelling, Spelling::Number { point } if Some(point) == usual_point && self.disputed.iter().all(|(_, cell)| !cell.contains(',')))
        {
            return Err(cell);
        }
        let needs = &self.needs;
        let scalar = match spelling {
            Spelling::Boolean => Scalar::Boolean,
            Spelling::Number { .. } if needs.decimal || (needs.fraction && needs.wide_integer) => Scalar::Decimal,
            Spelling::Number { .. } if needs.fraction => Scalar::Double,
            Spelling::Number { .. } => Scalar::BigInt,
            _ if needs.nanoseconds => return Ok(None),
            _ if needs.zone => Scalar::TIMESTAMPTZ,
            _ if needs.time => Scalar::TIMESTAMP,
            _ => Scalar::Date,
        };
        Ok(Some((spelling, scalar)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], usual_point: Option<char>) -> String {
        let mut evidence = Evidence::new();
        cells.iter().for_each(|cell| evidence.add(cell));
        match evidence.verdict(usual_point) {
            Err(cell) => format!("ambiguous {cell}"),
            Ok(None) => "text".into(),
            Ok(Some((spelling, scalar))) => match spelling.parse(cells[0]).unwrap() {
                Parsed::Boolean(flag) => format!("{scalar} {flag}"),
                Parsed::Number(digits) => format!("{scalar} {digits}"),
                Parsed::Instant(at) => format!("{scalar} {}", time::format(at)),
            },
        }
    }

    #[test]
    fn a_column_is_typed_only_if_every_cell_agrees() {
        for (cells, expected) in [
            (&["12345", "00420"][..], "text"),
            (&["12e3", "5"], "text"),
            (&["NULL", ""], "text"),
            (&["1.2.3"], "text"),
            (&["01/02/24"], "text"),
            (&["7", "", "NULL", "-3"], "bigint 7"),
            (&["TRUE", "false"], "boolean true"),
            (&["1,234.5", "2"], "double 1234.5"),
            (&["1.234", "2,5"], "double 1234"),
            (&["1.234", "2.5"], "double 1.234"),
            (&["1,234", "1,234,567"], "bigint 1234"),
            (&["0.125"], "double 0.125"),
            (&["9007199254740993", "0.5"], "decimal 9007199254740993"),
            (&["1,234"], "ambiguous 1,234"),
            (&["1.234"], "ambiguous 1.234"),
            (&["01/02/2024", "03/04/2024"], "ambiguous 01/02/2024"),
            (&["01/02/2024", "13/02/2024"], "date 2024-02-01T00:00:00.000Z"),
            (&["1/2/2024 3:04 PM", "2/13/2024"], "timestamp 2024-01-02T15:04:00.000Z"),
            (&["14 Mar 2026", "1 April 2026"], "date 2026-03-14T00:00:00.000Z"),
            (&["2024-01-02 03:04:05.678901+01:00"], "timestamptz 2024-01-02T02:04:05.678901Z"),
        ] {
            assert_eq!(read(cells, None), expected, "{cells:?}");
        }
        assert_eq!(read(&["1.234"], Some('.')), "double 1.234");
    }
}
