//! Streams the documents of a `.bson` file, as mongodump writes it: one after another.

use std::io::{BufReader, Read};

use super::MAX_DOCUMENT_BYTES;
use super::format::{DataFile, Reader, cursor_at, position_of};
use crate::connector::batch::BATCH_BYTES;
use crate::connector::{Batch, Position};
use crate::error::{Context, Error, Result};

pub struct DumpReader {
    input: BufReader<Box<dyn Read + Send>>,
    offset: u64,
}

impl DumpReader {
    pub fn open(file: &DataFile, after: &Position) -> Result<Self> {
        let offset = cursor_at(after)?;
        Ok(Self { input: BufReader::with_capacity(1 << 18, file.contents(offset)?), offset })
    }

    /// Appends up to `count` bytes, and says how many there were.
    fn take(&mut self, count: usize, out: &mut Vec<u8>) -> Result<usize> {
        self.input.by_ref().take(count as u64).read_to_end(out).context("cannot read")
    }
}

impl Reader for DumpReader {
    /// After a wrong length there is no finding the next document, so reading stops.
    fn next_batch(&mut self, most_documents: u32) -> Result<Batch> {
        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        while spans.len() < most_documents as usize && bytes.len() < BATCH_BYTES {
            let start = bytes.len();
            if self.take(4, &mut bytes)? == 0 {
                break;
            }
            let length = bytes[start..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
            let is_whole =
                (5..=MAX_DOCUMENT_BYTES).contains(&length) && self.take(length - 4, &mut bytes)? == length - 4;
            if !is_whole || bytes.last() != Some(&0) {
                return Err(Error::other(format!("byte {}: no whole BSON document starts here", self.offset))
                    .advise("The file may have been cut short, or be an archive and not one collection's dump"));
            }
            self.offset += length as u64;
            spans.push((start..bytes.len(), None));
        }
        Ok(Batch { bytes: bytes.into(), spans, position: position_of(&self.offset)? })
    }

    fn offset(&self) -> u64 {
        self.offset
    }
}
