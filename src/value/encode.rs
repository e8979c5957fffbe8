//! Writes BSON straight into a batch's buffer.

use bson::Decimal128;
use bson::spec::ElementType;

use super::number::{LONG_DECIMAL_SUBTYPE, LONG_DECIMAL_TAG};
use super::{DocumentBuf, Number, Value};

/// One flat document. Its keys must hold no NUL.
pub struct RowWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> RowWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: open(out), out }
    }

    pub fn push(&mut self, key: &str, value: Value<'_>) {
        let type_at = element(self.out, key);
        self.out[type_at] = payload(self.out, value) as u8;
    }

    /// `digits` are a number as JSON spells it.
    pub fn push_number(&mut self, key: &str, digits: &str) {
        let type_at = element(self.out, key);
        self.out[type_at] = number(self.out, digits) as u8;
    }

    pub fn finish(self) {
        close(self.out, self.start);
    }
}

/// Starts an object or an array, and returns where.
pub(super) fn open(out: &mut Vec<u8>) -> usize {
    out.extend([0; 4]);
    out.len() - 4
}

pub(super) fn close(out: &mut Vec<u8>, start: usize) {
    out.push(0);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Starts an element, and returns where its type goes once that is known.
pub(super) fn element(out: &mut Vec<u8>, key: &str) -> usize {
    let type_at = out.len();
    out.push(0);
    out.extend_from_slice(key.as_bytes());
    out.push(0);
    type_at
}

/// Writes the narrowest BSON number that reads back as the same value.
pub(super) fn number(out: &mut Vec<u8>, digits: &str) -> ElementType {
    if let Ok(int) = digits.parse::<i64>() {
        return payload(out, i32::try_from(int).map_or(Value::Int64(int), Value::Int32));
    }
    let whole = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let exact = |double: &f64| {
        (digits.len() <= f64::DIGITS as usize && double.is_normal())
            || digits.ends_with(char::is_alphabetic)
            || zmij::Buffer::new().format(*double) == digits
            || Number::parse(digits).is_some_and(|number| number.exact_double().is_some())
    };
    if let Some(double) = digits.parse::<f64>().ok().filter(|double| !whole && exact(double)) {
        return payload(out, Value::Double(double));
    }
    if let Ok(decimal) = digits.parse::<Decimal128>() {
        return payload(out, Value::Decimal128(decimal));
    }
    let bytes = [LONG_DECIMAL_TAG, digits.as_bytes()].concat();
    payload(out, Value::Binary(bson::RawBinaryRef { subtype: LONG_DECIMAL_SUBTYPE.into(), bytes: &bytes }))
}

#[inline]
pub(super) fn payload(out: &mut Vec<u8>, value: Value<'_>) -> ElementType {
    match value {
        Value::Int32(n) => out.extend(n.to_le_bytes()),
        Value::Int64(n) => out.extend(n.to_le_bytes()),
        Value::Double(n) => out.extend(n.to_le_bytes()),
        Value::Null => {}
        Value::Boolean(flag) => out.push(flag.into()),
        Value::String(text) => {
            out.extend((text.len() as u32 + 1).to_le_bytes());
            out.extend_from_slice(text.as_bytes());
            out.push(0);
        }
        Value::ObjectId(id) => out.extend(id.bytes()),
        Value::DateTime(date) => out.extend(date.timestamp_millis().to_le_bytes()),
        _ => {
            // The bson crate only writes whole documents: length, type, empty key, payload, end.
            let mut document = DocumentBuf::new();
            document.append(bson::raw::cstr!(""), value);
            out.extend_from_slice(&document.as_bytes()[6..document.as_bytes().len() - 1]);
        }
    }
    value.element_type()
}
