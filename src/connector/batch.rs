//! The one record format: a buffer of raw BSON documents.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;

use crate::error::Result;
use crate::value::Document;

/// A source aims for batches of about this size.
pub(super) const BATCH_BYTES: usize = 2 << 20;

pub type Batches = BoxStream<'static, Result<Batch>>;

/// A place in a source, in that source's own encoding. The empty one is before or after everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position(pub Vec<u8>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Such as `line 7`.
    pub place: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    Document(&'a Document),
    /// Input that is not a document, as it stood in the source.
    Unreadable(&'a [u8], Option<&'a Fault>),
}

#[derive(Debug, Default)]
pub struct Batch {
    pub(super) bytes: Bytes,
    pub(super) spans: Vec<(Range<usize>, Option<Box<Fault>>)>,
    /// Reading after this position yields exactly the records that follow this batch.
    pub position: Position,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn record(&self, at: usize) -> Record<'_> {
        let (span, fault) = &self.spans[at];
        let bytes = &self.bytes[span.clone()];
        match Document::from_bytes(bytes) {
            Ok(document) if fault.is_none() => Record::Document(document),
            _ => Record::Unreadable(bytes, fault.as_deref()),
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.len()).map(|at| self.record(at))
    }
}
