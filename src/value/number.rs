//! Numbers of any size, and the exact conversions between them.

use std::fmt;
use std::str::FromStr;

use bigdecimal::{BigDecimal, ToPrimitive};
use bson::spec::BinarySubtype;

use super::Value;

/// A decimal that BSON cannot hold travels as its digits, in a user-defined binary subtype. The tag
/// keeps a user's own values of that subtype from being misread.
pub(super) const LONG_DECIMAL_SUBTYPE: u8 = 0xfe;
pub(super) const LONG_DECIMAL_TAG: &[u8] = b"\0migrate-tui decimal\0";

/// Past this many digits or this exponent, arithmetic would take unbounded time and memory.
const MAX_DIGITS: usize = 16_383;

pub(super) fn long_decimal(value: Value<'_>) -> Option<&str> {
    let binary = value.as_binary()?;
    let ours = binary.subtype == BinarySubtype::UserDefined(LONG_DECIMAL_SUBTYPE);
    let digits = binary.bytes.strip_prefix(LONG_DECIMAL_TAG).filter(|_| ours)?;
    str::from_utf8(digits).ok().filter(|digits| is_json_number(digits))
}

pub fn is_json_number(text: &str) -> bool {
    jiter::Jiter::new(text.as_bytes()).next_number_bytes().is_ok_and(|digits| digits.len() == text.len())
}

#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    /// Also stands for a decimal's NaN and infinities.
    Double(f64),
    Decimal(BigDecimal),
}

impl Number {
    pub fn of(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Int32(n) => Some(Self::Int(n.into())),
            Value::Int64(n) => Some(Self::Int(n)),
            Value::Double(n) => Some(Self::Double(n)),
            Value::Decimal128(n) => {
                let text = n.to_string();
                Self::parse(&text).or_else(|| text.parse().ok().map(Self::Double))
            }
            _ => Self::parse(long_decimal(value)?),
        }
    }

    /// Reads a number as JSON spells it. `007` and `+1` are codes, not numbers.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_DIGITS || !is_json_number(text) {
            return None;
        }
        let decimal = BigDecimal::from_str(text).ok()?;
        (decimal.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then_some(Self::Decimal(decimal))
    }

    pub fn exact_int(&self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(*n),
            Self::Double(n) => n.to_i64().filter(|_| n.fract() == 0.0),
            Self::Decimal(n) => n.to_i64().filter(|_| n.is_integer()),
        }
    }

    pub fn nearest_double(&self) -> f64 {
        match self {
            Self::Int(n) => *n as f64,
            Self::Double(n) => *n,
            // The standard parser rounds correctly, which `to_f64` does not promise.
            Self::Decimal(n) => n.to_scientific_notation().parse().unwrap_or(f64::NAN),
        }
    }

    /// The double that reads back as this same number.
    pub fn exact_double(&self) -> Option<f64> {
        let nearest = self.nearest_double();
        let exact = match self {
            Self::Int(n) => n.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS,
            Self::Double(_) => true,
            Self::Decimal(n) => Self::Double(nearest).into_decimal().as_ref() == Some(n),
        };
        exact.then_some(nearest)
    }

    /// A double becomes a decimal by its shortest digits. NaN and the infinities have none.
    pub fn into_decimal(self) -> Option<BigDecimal> {
        match self {
            Self::Int(n) => Some(n.into()),
            Self::Double(n) => {
                let mut buffer = zmij::Buffer::new();
                buffer.format(n).trim_end_matches(".0").parse().ok()
            }
            Self::Decimal(n) => Some(n),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(n) => n.fmt(f),
            Self::Double(n) if n.is_infinite() => f.write_str(if *n > 0.0 { "Infinity" } else { "-Infinity" }),
            Self::Double(n) => f.write_str(zmij::Buffer::new().format(*n)),
            Self::Decimal(n) if n.fractional_digit_count().abs() <= 100 => n.write_plain_string(f),
            Self::Decimal(n) => n.write_scientific_notation(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_conversions_succeed() {
        let number = |text| Number::parse(text).unwrap();
        assert_eq!(number("19.90").exact_double(), Some(19.9));
        assert_eq!(number("0.1000000000000000000000000000000001").exact_double(), None);
        assert_eq!(Number::Int(9_007_199_254_740_993).exact_double(), None);
        assert_eq!(Number::Double(4.0).exact_int(), Some(4));
        assert_eq!(Number::Double(2.5).exact_int(), None);
        assert_eq!(Number::Double(9_223_372_036_854_775_808.0).exact_int(), None);
        assert_eq!(Number::Double(f64::NAN).into_decimal(), None);
    }

    #[test]
    fn codes_and_absurd_exponents_are_not_numbers() {
        for text in ["007", "+1", " 1", "1 ", "1_000", "", "NaN", "1e999999999"] {
            assert_eq!(Number::parse(text), None, "{text}");
        }
    }
}
