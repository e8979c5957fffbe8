//! The stores: what a source and a target must do, and a folder for each one that does it.

mod batch;
mod catalog;
mod checklist;
mod files;
mod mongo;
mod mysql;
mod postgres;
mod rows;
mod source;
pub mod sql;
mod sqlite;
mod target;
mod url;

use std::sync::Arc;

pub use batch::{Batch, Batches, Fault, Position, Record};
pub use catalog::{Cast, Catalog, ExistingColumn, ExistingTable};
pub use checklist::{Checklist, Step};
pub use rows::{Rows, RowsWriter};
pub use source::{Collection, Details, KeyRange, Selection, Source, SourceIndex, not_found};
pub use target::{Access, Datum, Dialect, Load, LoadTable, Row, Session, Target, Write};

use crate::error::{Error, Result};
use crate::plan::{Address, Url};

pub const SOURCE_FORMS: &str = "mongodb://user@host/database, or a JSON, CSV or BSON file or folder";
pub const TARGET_FORMS: &str = "postgres://user@host/database, mysql://user@host/database, or sqlite:file.db";

pub async fn open_source(address: &Address, checklist: &mut Checklist) -> Result<Arc<dyn Source>> {
    let unknown =
        |scheme| Error::other(format!("cannot read from `{scheme}:`")).advise(format!("A source is {SOURCE_FORMS}"));
    Ok(match address.resolve()? {
        Url::Server { scheme, url } if matches!(scheme.as_str(), "mongodb" | "mongodb+srv") => {
            Arc::new(mongo::Mongo::open(&url, checklist).await?)
        }
        Url::File { scheme: Some(scheme), .. } if scheme != "file" => return Err(unknown(scheme)),
        Url::File { path, .. } => Arc::new(files::Files::open(path, checklist)?),
        Url::StandardStream => Arc::new(files::Files::standard_input(checklist).await?),
        Url::Server { scheme, .. } => return Err(unknown(scheme)),
    })
}

pub async fn open_target(address: &Address, checklist: &mut Checklist) -> Result<Arc<dyn Target>> {
    let unknown =
        |what: String| Error::other(format!("cannot write to {what}")).advise(format!("A target is {TARGET_FORMS}"));
    Ok(match address.resolve()? {
        Url::Server { scheme, url } if matches!(scheme.as_str(), "postgres" | "postgresql") => {
            Arc::new(postgres::Postgres::open(&url, checklist).await?)
        }
        Url::Server { scheme, url } if matches!(scheme.as_str(), "mysql" | "mariadb") => {
            Arc::new(mysql::Mysql::open(&url, checklist).await?)
        }
        Url::File { scheme, path } if scheme.as_deref() == Some("sqlite") || sqlite::has_its_extension(&path) => {
            Arc::new(sqlite::Sqlite::open(path, checklist).await?)
        }
        Url::Server { scheme, .. } => return Err(unknown(format!("`{scheme}:`"))),
        Url::File { path, .. } => return Err(unknown(path.display().to_string())),
        Url::StandardStream => return Err(unknown("standard output".into())),
    })
}
