//! SQLite as a target, loaded by prepared inserts of many rows each.

mod catalog;
mod dialect;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::{Access, Checklist, Dialect, Session, Target};
use crate::error::{Error, Result};

pub struct Sqlite {
    path: PathBuf,
}

pub fn has_its_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["db", "sqlite", "sqlite3"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

impl Sqlite {
    pub async fn open(path: PathBuf, checklist: &mut Checklist) -> Result<Self> {
        checklist.begin("Open the file");
        if path.is_dir() || path.file_name().is_none_or(|name| name == ":memory:") {
            return Err(Error::other("a SQLite target must be a file").advise("Write it as sqlite:shop.db"));
        }
        // An absolute path cannot be taken for one of SQLite's special names.
        let path = std::path::absolute(&path).unwrap_or(path);
        if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
            return Err(Error::other(format!("the folder {} does not exist", folder.display())));
        }
        let target = Self { path };
        let tables = target.catalog().await.map_err(|error| error.at(target.path.display()))?.tables;
        let state = if target.path.exists() {
            crate::text::plural(tables.len() as u64, "table")
        } else {
            "it will be created".into()
        };
        checklist.end(true, format!("{}: {state}", target.file_name()));
        Ok(target)
    }

    fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }
}

#[async_trait]
impl Target for Sqlite {
    fn label(&self) -> String {
        format!("sqlite {}", self.file_name())
    }

    fn dialect(&self) -> Arc<dyn Dialect> {
        Arc::new(dialect::SqliteDialect)
    }

    fn writers(&self) -> usize {
        1
    }

    async fn session(&self, access: Access) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::SqliteSession::open(&self.path, access).await?))
    }
}
