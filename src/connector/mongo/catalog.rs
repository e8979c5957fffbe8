//! A MongoDB database's collections, sizes and indexes.

use bson::{Bson, doc};
use futures_util::TryStreamExt;
use mongodb::IndexModel;
use mongodb::results::{CollectionSpecification, CollectionType};

use super::Mongo;
use super::connect::{classify, code, is_denied};
use crate::connector::source::not_found;
use crate::connector::{Collection, SourceIndex};
use crate::error::Result;
use crate::plan::Index;
use crate::value::{FieldPath, Segment};

impl Mongo {
    /// The collections that the login may read, without their sizes.
    pub(super) async fn list(&self) -> Result<Vec<Collection>> {
        let mut listing = self
            .database
            .run_cursor_command(doc! {"listCollections": 1, "nameOnly": true, "authorizedCollections": true});
        if let Some(criteria) = self.database.selection_criteria() {
            listing = listing.selection_criteria(criteria.clone());
        }
        let entries: Vec<bson::Document> = listing.await.map_err(classify)?.try_collect().await.map_err(classify)?;
        let collection = |entry: &bson::Document| Collection {
            name: entry.get_str("name").unwrap_or_default().into(),
            is_view: entry.get_str("type").is_ok_and(|kind| kind == "view"),
            ..Collection::default()
        };
        let mut collections: Vec<_> =
            entries.iter().map(collection).filter(|collection| !collection.name.starts_with("system.")).collect();
        collections.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(collections)
    }

    pub(super) async fn specification(&self, name: &str) -> Result<CollectionSpecification> {
        let mut found = self.database.list_collections().filter(doc! {"name": name}).await.map_err(classify)?;
        match found.try_next().await.map_err(classify)? {
            Some(specification) => Ok(specification),
            None => Err(not_found("collection", name, self.list().await?.iter().map(|known| known.name.as_str()))),
        }
    }

    /// Views and time series have none.
    pub(super) async fn has_id_index(&self, name: &str) -> Result<bool> {
        Ok(self.specification(name).await?.collection_type == CollectionType::Collection)
    }

    /// Sizes stay unknown where the server will not give them.
    pub(super) async fn with_size(&self, mut collection: Collection) -> Result<Collection> {
        if collection.is_view {
            return Ok(collection);
        }
        let totals =
            doc! {"_id": null, "documents": {"$sum": "$storageStats.count"}, "bytes": {"$sum": "$storageStats.size"}};
        let pipeline = [doc! {"$collStats": {"storageStats": {}}}, doc! {"$group": totals}];
        let stats = match async { self.collection(&collection.name).aggregate(pipeline).await?.try_next().await }.await
        {
            Err(error) if code(&error).is_none() => return Err(classify(error)),
            stats => stats.ok().flatten().unwrap_or_default(),
        };
        let number = |key| {
            stats
                .get(key)
                .and_then(|n| n.as_i64().or(n.as_i32().map(i64::from)).or(n.as_f64().map(|n| n as i64)))
                .map(i64::unsigned_abs)
        };
        collection.bytes = number("bytes");
        // A time series has a size, but no count.
        collection.documents = number("documents").filter(|count| *count > 0 || collection.bytes == Some(0));
        Ok(collection)
    }

    pub(super) async fn indexes(&self, name: &str) -> Result<Vec<SourceIndex>> {
        let models: Vec<IndexModel> =
            match async { self.collection(name).list_indexes().await?.try_collect().await }.await {
                Err(error) if is_denied(&error) => Vec::new(),
                listed => listed.map_err(classify)?,
            };
        Ok(models.into_iter().filter(|model| !model.keys.keys().eq(["_id"])).map(source_index).collect())
    }
}

fn source_index(model: IndexModel) -> SourceIndex {
    let options = model.options.unwrap_or_default();
    let is_special =
        |(field, kind): (&String, &Bson)| field.contains("$**") || kind.as_str().is_some_and(|kind| kind != "hashed");
    let plain = if model.keys.iter().any(is_special) {
        Err("it is a text, geospatial or wildcard index")
    } else if options.partial_filter_expression.is_some() {
        Err("it is a partial index")
    } else if options.expire_after.is_some() {
        Err("it expires documents, and rows do not expire")
    } else {
        let path = |field: &String| FieldPath(field.split('.').map(|key| Segment::Key(key.into())).collect());
        Ok(Index { fields: model.keys.keys().map(path).collect(), unique: options.unique.unwrap_or(false) })
    };
    SourceIndex { name: options.name.unwrap_or_default(), plain }
}
