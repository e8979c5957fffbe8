//! JSON files as a source: JSON Lines or arrays, plain or Extended, one file or a folder of them.

mod reader;
mod sample;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::task::spawn_blocking;

use super::source::not_found;
use super::{Batches, Checklist, Collection, Details, KeyRange, Position, Selection, Source};
use crate::error::{Context, Error, Result};
use crate::text;
use reader::Reader;

const EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// A file's document count is estimated from this many of its first.
const PROBE_DOCUMENTS: u32 = 500;

pub struct JsonFiles {
    name: String,
    /// By collection name.
    files: BTreeMap<String, PathBuf>,
    is_folder: bool,
    /// Holds standard input, which is read more than once.
    _spool: Option<tempfile::TempPath>,
}

impl JsonFiles {
    pub fn open(path: PathBuf, checklist: &mut Checklist) -> Result<Self> {
        checklist.begin("Read the file");
        let cannot_read = format!("cannot read {}", path.display());
        let metadata = path.metadata().context(&cannot_read)?;
        let mut paths = vec![path.clone()];
        if metadata.is_dir() {
            paths = path
                .read_dir()
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
                .context(&cannot_read)?;
            let is_json = |path: &Path| {
                path.extension()
                    .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
            };
            paths.retain(|path| is_json(path) && path.is_file() && !file_name(path).starts_with('.'));
            paths.sort();
        } else if !metadata.is_file() {
            return Err(Error::other(format!("{} is not a regular file", path.display()))
                .advise("To read a pipe, give - as the source"));
        }
        if paths.is_empty() {
            return Err(Error::other(format!("{} holds no .json, .jsonl or .ndjson file", path.display())));
        }
        let (mut files, mut bytes) = (BTreeMap::new(), 0);
        for path in paths {
            bytes += File::open(&path)
                .and_then(|file| file.metadata())
                .context(format!("cannot read {}", path.display()))?
                .len();
            let stem = path.file_stem().unwrap_or_default().display().to_string();
            files.insert(if files.contains_key(&stem) { file_name(&path) } else { stem }, path);
        }
        checklist.end(true, format!("{}, {}", text::plural(files.len() as u64, "file"), text::bytes(bytes)));
        Ok(Self { name: file_name(&path), files, is_folder: metadata.is_dir(), _spool: None })
    }

    pub async fn standard_input(checklist: &mut Checklist) -> Result<Self> {
        let spool = spawn_blocking(|| {
            let mut spool = tempfile::NamedTempFile::new()?;
            std::io::copy(&mut std::io::stdin().lock(), &mut spool).map(|_| spool.into_temp_path())
        });
        let spool = spool.await?.context("cannot keep standard input in a temporary file")?;
        let opened = Self::open(spool.to_path_buf(), checklist)?;
        Ok(Self {
            name: "standard input".into(),
            files: [("stdin".into(), spool.to_path_buf())].into(),
            _spool: Some(spool),
            ..opened
        })
    }

    /// A lone file answers to any name, so that a plan can be pointed at another file.
    fn path(&self, name: &str) -> Result<PathBuf> {
        let found = self.files.get(name).or_else(|| self.files.values().next().filter(|_| !self.is_folder));
        found.cloned().ok_or_else(|| not_found("file", name, self.files.keys().map(String::as_str)))
    }

    /// Runs `work` on the file, off the async threads.
    async fn with_file<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path(name)?;
        spawn_blocking(move || work(&path)).await?.map_err(|error| error.at(self.place(name)))
    }

    fn place(&self, name: &str) -> String {
        self.files.get(name).filter(|_| self.is_folder).map_or_else(|| self.name.clone(), |path| file_name(path))
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}

fn measure(path: &Path) -> Result<Details> {
    let bytes = path.metadata().context("cannot read")?.len();
    let mut reader = Reader::open(path, &Position::default())?;
    let probed = reader.next_batch(PROBE_DOCUMENTS)?.len() as u64;
    let (read, ended) = (reader.offset(), reader.next_batch(1)?.is_empty());
    let documents = if ended { probed } else { (probed as f64 * bytes as f64 / read as f64) as u64 };
    Ok(Details { documents: Some(documents), bytes: Some(bytes), resumes: true, ..Details::default() })
}

#[async_trait]
impl Source for JsonFiles {
    fn label(&self) -> String {
        self.name.clone()
    }

    fn noun(&self) -> &'static str {
        "file"
    }

    async fn collections(&self) -> Result<Vec<Collection>> {
        let mut collections = Vec::new();
        for name in self.files.keys() {
            // A broken file must not hide the others. It gives its error when it is read.
            let Details { documents, bytes, .. } = self.with_file(name, measure).await.unwrap_or_default();
            collections.push(Collection { name: name.clone(), is_view: false, documents, bytes });
        }
        Ok(collections)
    }

    async fn describe(&self, selection: &Selection) -> Result<Details> {
        if selection.filter.is_some() {
            return Err(Error::other("a JSON file cannot be filtered")
                .advise("Remove the filter; `where` needs a MongoDB source"));
        }
        self.with_file(&selection.from, measure).await
    }

    /// A hash of the whole file, since any change can move the offsets after it.
    async fn identity(&self, collection: &str) -> Result<String> {
        let hash = |path: &Path| {
            let (mut file, mut hash, mut buffer) =
                (File::open(path)?, xxhash_rust::xxh3::Xxh3::new(), vec![0; 1 << 18]);
            while let read @ 1.. = file.read(&mut buffer)? {
                hash.update(&buffer[..read]);
            }
            std::io::Result::Ok(format!("a file of {} bytes (hash {:016x})", file.metadata()?.len(), hash.digest()))
        };
        self.with_file(collection, move |path| hash(path).context("cannot read")).await
    }

    async fn sample(&self, selection: &Selection, size: u32) -> Result<Option<Batches>> {
        let batch = self.with_file(&selection.from, move |path| sample::lines(path, size)).await?;
        Ok(batch.map(|batch| futures_util::stream::iter([Ok(batch)]).boxed()))
    }

    /// One range keeps the file's order, which decides the first of two documents with one key.
    async fn split(&self, _selection: &Selection, _parts: usize) -> Result<Vec<KeyRange>> {
        Ok(vec![KeyRange::default()])
    }

    async fn read(
        &self,
        selection: &Selection,
        _range: &KeyRange,
        after: &Position,
        batch_documents: u32,
    ) -> Result<Batches> {
        let (after, place) = (after.clone(), self.place(&selection.from));
        let reader = self.with_file(&selection.from, move |path| Reader::open(path, &after)).await?;
        let batches = futures_util::stream::try_unfold(reader, move |mut reader| async move {
            spawn_blocking(move || {
                reader.next_batch(batch_documents).map(|batch| (!batch.is_empty()).then_some((batch, reader)))
            })
            .await?
        });
        Ok(batches.map(move |batch| batch.map_err(|error: Error| error.at(&place))).boxed())
    }
}
