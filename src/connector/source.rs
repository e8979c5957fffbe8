//! What a source must do. Nothing is ever written to one.

use async_trait::async_trait;

use super::{Batches, Position};
use crate::error::{Error, Result};
use crate::plan::{Index, Table};
use crate::value::{ColumnType, FieldPath};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Collection {
    pub name: String,
    pub is_view: bool,
    /// Estimates.
    pub documents: Option<u64>,
    pub bytes: Option<u64>,
}

/// The documents that one table is made from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub from: String,
    pub filter: Option<String>,
}

impl Selection {
    pub fn new(from: &str, filter: Option<&str>) -> Result<Self> {
        Ok(Self { from: from.into(), filter: filter.map(crate::plan::expand).transpose()? })
    }

    pub fn of(table: &Table) -> Result<Self> {
        Self::new(&table.from, table.filter.as_deref())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// Estimates, with the filter applied where that is quick.
    pub documents: Option<u64>,
    pub bytes: Option<u64>,
    pub indexes: Vec<SourceIndex>,
    /// Whether a read can go on from a batch's position. If not, a range is loaded all or nothing.
    pub resumes: bool,
    /// A field that the source itself keeps unique.
    pub unique_key: Option<FieldPath>,
    /// Types that hold every value of these fields, where the source knows more than a sample can.
    pub types: Vec<(FieldPath, ColumnType)>,
    /// What the operator should know about how it is read.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceIndex {
    pub name: String,
    /// Or why it has no counterpart in a table.
    pub plain: Result<Index, &'static str>,
}

/// From `lower` up to but not including `upper`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRange {
    pub lower: Position,
    pub upper: Position,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Such as `mongodb db1/shop`. Never holds a secret.
    fn label(&self) -> String;

    /// What this store calls the things that it lists.
    fn noun(&self) -> &'static str;

    async fn collections(&self) -> Result<Vec<Collection>>;

    /// Fails if the collection is not there or the filter is not valid.
    async fn describe(&self, selection: &Selection) -> Result<Details>;

    /// The same text for as long as saved positions stay valid, under whatever address.
    async fn identity(&self, collection: &str) -> Result<String>;

    /// About `size` distinct documents: random ones, the oldest and the newest.
    /// None if that would cost as much as reading them all.
    async fn sample(&self, selection: &Selection, size: u32) -> Result<Option<Batches>>;

    /// At most `parts` ranges, which together hold every document exactly once.
    async fn split(&self, selection: &Selection, parts: usize) -> Result<Vec<KeyRange>>;

    /// The range's documents after `after`, at most `batch_documents` to a batch. The stream ends
    /// without an error only if it has yielded them all.
    async fn read(
        &self,
        selection: &Selection,
        range: &KeyRange,
        after: &Position,
        batch_documents: u32,
    ) -> Result<Batches>;
}

pub fn not_found<'a>(noun: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let error = Error::other(format!("the source has no {noun} `{name}`"));
    match crate::text::nearest(name, known) {
        Some(nearest) => error.advise(format!("Did you mean `{nearest}`?")),
        None => error,
    }
}
