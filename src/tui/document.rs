//! A document laid out for reading.

use super::canvas::Line;
use super::theme::Ink;
use crate::value::{Document, Kind, Value, describe};

const MOST_LINES: usize = 400;
const MOST_ELEMENTS: usize = 20;

pub fn lines(document: &Document) -> Vec<Line> {
    let mut lines = Vec::new();
    add(&mut lines, Vec::new(), Value::Document(document), 0);
    lines
}

fn add(lines: &mut Vec<Line>, label: Line, value: Value<'_>, depth: usize) {
    let indent = |depth: usize| Ink::Text.line("  ".repeat(depth));
    let (members, [open, close], most) = match value {
        Value::Document(document) => (Ok(document), ["{", "}"], usize::MAX),
        Value::Array(array) => (Document::from_bytes(array.as_bytes()), ["[", "]"], MOST_ELEMENTS),
        _ => {
            let shown = match Kind::of(value) {
                Kind::ObjectId => format!("ObjectId({})", describe(value)),
                Kind::Decimal => format!("Decimal({})", describe(value)),
                _ => describe(value),
            };
            return lines.push([indent(depth), label, Ink::Value.line(shown)].concat());
        }
    };
    let mut members = members.into_iter().flat_map(Document::iter).map_while(Result::ok).peekable();
    if members.peek().is_none() {
        return lines.push([indent(depth), label, Ink::Muted.line(format_args!("{open}{close}"))].concat());
    }
    lines.push([indent(depth), label, Ink::Muted.line(open)].concat());
    for _ in 0..most {
        let Some((key, member)) = members.next_if(|_| lines.len() < MOST_LINES) else { break };
        add(lines, if open == "{" { Ink::Field.line(format_args!("{key}: ")) } else { Vec::new() }, member, depth + 1);
    }
    if let more @ 1.. = members.count() {
        lines.push([indent(depth + 1), Ink::Muted.line(format_args!("… {more} more"))].concat());
    }
    lines.push([indent(depth), Ink::Muted.line(close)].concat());
}
