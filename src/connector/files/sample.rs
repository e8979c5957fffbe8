//! Samples a JSON Lines file without reading all of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::connector::Batch;
use crate::error::{Context, Result};
use crate::value::read_document;

/// No line is followed further than this, and the sample ends once it holds as much.
const MAX_BYTES: u64 = 64 << 20;

/// None unless the file has a whole document on each line, for only then can a reader jump in.
pub fn lines(path: &Path, size: u32) -> Result<Option<Batch>> {
    sample(path, size.into()).context("cannot read")
}

fn sample(path: &Path, size: u64) -> io::Result<Option<Batch>> {
    let mut file = BufReader::new(File::open(path)?);
    let length = file.get_ref().metadata()?.len();
    let (mut bytes, mut spans, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    // Takes up to `lines` lines after `offset`, and says where they end unless the first was no document.
    let mut take = |offset: u64, lines: u64| {
        file.seek(SeekFrom::Start(offset))?;
        let mut at = offset + if offset == 0 { 0 } else { file.by_ref().take(MAX_BYTES).skip_until(b'\n')? as u64 };
        for number in 0..lines {
            let (mut line, start) = (Vec::new(), bytes.len());
            if start as u64 > MAX_BYTES || file.by_ref().take(MAX_BYTES).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            if seen.insert(at) {
                match read_document(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line), &mut bytes) {
                    Ok(_) => spans.push((start..bytes.len(), None)),
                    Err(_) if number == 0 => return Ok(None),
                    Err(_) => {}
                }
            }
            at += line.len() as u64;
        }
        io::Result::Ok(Some(at))
    };
    let ends = (size / 10).clamp(1, 100);
    let Some(head_bytes) = take(0, ends)?.filter(|bytes| *bytes < length) else { return Ok(None) };
    take(length.saturating_sub(2 * head_bytes), u64::MAX)?;
    // A fixed seed, so that one file always gives one plan.
    let mut random = fastrand::Rng::with_seed(length);
    for _ in 2 * ends..size {
        take(random.u64(1..length), 1)?;
    }
    Ok(Some(Batch { bytes: bytes.into(), spans, ..Batch::default() }))
}
