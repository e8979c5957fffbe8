//! Draws the preview: rows of the table that the cursor is in, with the awkward ones in view.

use ratatui::layout::Rect;

use super::Map;
use crate::mapping::preview::PreviewDocument;
use crate::mapping::{Origin, Outcome, TableLayout};
use crate::text::{count, pad, plural, printable};
use crate::tui::canvas::{Canvas, Line, Pane, width_of};
use crate::tui::theme::Ink;

const WIDEST_CELL: u16 = 26;

/// Ordinary rows that come before the awkward ones.
const LEADING_ROWS: usize = 2;

pub struct Sheet<'a> {
    table: &'a TableLayout,
    pub rows: Vec<(&'a PreviewDocument, &'a [Option<String>])>,
}

impl<'a> Sheet<'a> {
    /// Documents that are awkward at the field under the cursor come first among the awkward.
    pub fn of(map: &'a Map) -> Option<Self> {
        let (layout, preview) = map.outcome.as_ref()?.as_ref().ok()?;
        let row = map.row();
        let at = row.and_then(|row| layout.tables.iter().position(|table| table.name == row.table)).unwrap_or(0);
        let mut ordinary = 0;
        let mut documents: Vec<_> = preview.documents.iter().collect();
        documents.sort_by_cached_key(|document| {
            let mut causes = document.refusal.iter().map(|refusal| &refusal.cause).chain(&document.notes).peekable();
            if causes.peek().is_none() {
                ordinary += document.rows[at].len();
                return if ordinary <= LEADING_ROWS { 0 } else { 4 };
            }
            match causes.any(|cause| row.is_some_and(|row| row.label == cause.field)) {
                true => 1,
                false => 2 + u8::from(document.refusal.is_none()),
            }
        });
        let rows_of = |document: &'a PreviewDocument| {
            let refused_early = (document.rows[at].is_empty() && document.refusal.is_some()).then_some(&[][..]);
            document.rows[at].iter().map(Vec::as_slice).chain(refused_early).map(move |cells| (document, cells))
        };
        Some(Self { table: &layout.tables[at], rows: documents.into_iter().flat_map(rows_of).collect() })
    }

    pub fn row_as_json(&self, at: usize) -> Option<String> {
        let cells = self.table.columns.iter().zip(self.rows.get(at)?.1);
        Some(cells.map(|(column, cell)| (column.name.clone(), cell.clone())).collect::<serde_json::Value>().to_string())
    }

    fn cell(&self, row: usize, column: usize) -> (Ink, &str) {
        let (document, cells) = self.rows[row];
        match (cells.get(column), &document.refusal) {
            (Some(Some(text)), _) => (Ink::Text, text),
            (Some(None), _) => (Ink::Muted, "NULL"),
            (None, Some(refusal)) if column == cells.len() => {
                (Ink::Bad, refusal.value.as_deref().unwrap_or(&refusal.cause.field))
            }
            (None, _) => (Ink::Muted, ""),
        }
    }
}

pub fn view(map: &Map, canvas: &mut Canvas<'_>, area: Rect) {
    let (Some(sheet), Some(Ok((_, preview)))) = (Sheet::of(map), &map.outcome) else {
        let inside = canvas.pane(area, Pane { id: Some(1), title: "No preview".into(), ..Pane::default() });
        let errors = map.outcome.iter().filter_map(|outcome| outcome.as_ref().err());
        return canvas.lines(inside, errors.flat_map(|error| Ink::Bad.wrapped(&error.to_string(), inside.width, 0)));
    };
    let columns = &sheet.table.columns;
    let selected = map.row().and_then(|row| {
        columns
            .iter()
            .position(|column| column.origin == Origin::Field(row.place.path.clone()))
            .filter(|_| row.column().is_some())
    });
    let width = |at: usize| {
        let cells = (0..sheet.rows.len()).map(|row| width_of(&Ink::Text.line(printable(sheet.cell(row, at).1))));
        cells.chain([width_of(&Ink::Text.line(&columns[at].name)) + 2]).max().unwrap_or(0).min(WIDEST_CELL)
    };
    // The first column stays, and the others slide so that the selected one shows.
    let mut room = area.width.saturating_sub(6);
    let mut shown = Vec::new();
    let centre = selected.unwrap_or(0);
    let mut take = |at: usize| {
        let width = if shown.is_empty() { width(at).min(room / 3) } else { width(at) };
        let fits = width <= room || room >= 12;
        if fits {
            shown.push((at, width.min(room)));
            room = room.saturating_sub(width + 3);
        }
        fits
    };
    let _ = (0..columns.len().min(1)).chain((centre > 0).then_some(centre)).all(&mut take);
    let _ = (1..centre).rev().take(1).all(&mut take)
        && (centre + 1..columns.len()).all(&mut take)
        && (1..centre).rev().skip(1).all(&mut take);
    shown.sort_unstable();

    let mut corner = Ink::Good.line(format_args!("{} fit", count(preview.tried - preview.rejected)));
    corner.extend((preview.rejected > 0).then(|| Ink::Bad.on(format_args!(", {} rejected", count(preview.rejected)))));
    let more = columns.len() - shown.len();
    let foot = format!(
        "~ converted  ! set aside  ✗ rejected{}",
        if more > 0 { format!("   {}", plural(more as u64, "more column")) } else { String::new() }
    );
    let inside =
        canvas.pane(area, Pane { id: Some(1), title: format!("Preview of {}", sheet.table.name), corner, foot });
    let join = |mark: Line, cell: &dyn Fn(usize) -> (Ink, String)| {
        let cells: Vec<Line> = shown
            .iter()
            .map(|&(at, width)| (cell(at), width))
            .map(|((ink, text), width)| ink.line(pad(&text, width.into())))
            .collect();
        [mark, cells.join(&Ink::Border.on(" │ "))].concat()
    };
    let heading = |at: usize| {
        if Some(at) == selected {
            (Ink::Accent, format!("[{}]", columns[at].name))
        } else {
            (Ink::Muted, columns[at].name.clone())
        }
    };
    canvas.line(inside, &join(Ink::Text.line("  "), &heading));
    let body = Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside };
    let cursor = if canvas.focus == Some(1) { map.preview_cursor } else { 0 };
    canvas.rows(body, 1, (cursor, sheet.rows.len()), |canvas, place, row| {
        let document = sheet.rows[row].0;
        let mark = match document.notes.iter().map(|note| note.outcome).min() {
            _ if document.refusal.is_some() => Ink::Bad.line("✗ "),
            Some(Outcome::Converted) => Ink::Accent.line("~ "),
            Some(_) => Ink::Warning.line("! "),
            None => Ink::Text.line("  "),
        };
        canvas.line(place, &join(mark, &|at| (sheet.cell(row, at).0, sheet.cell(row, at).1.into())));
    });
}
