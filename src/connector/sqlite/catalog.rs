//! Reads a SQLite file's tables, columns, keys and dependents.

use super::dialect::portable;
use super::session::SqliteSession;
use crate::connector::{Catalog, Datum, ExistingColumn, ExistingTable, Row, Session};
use crate::error::Result;

const COLUMNS: &str = "SELECT name, type, \"notnull\" AND dflt_value IS NULL AND NOT (pk AND type LIKE 'integer'), hidden <> 0 FROM pragma_table_xinfo($1)";
const UNIQUE_KEYS: &str = "SELECT json_group_array(name ORDER BY pk) FROM pragma_table_info($1) WHERE pk HAVING count(*) > 0 UNION ALL \
    SELECT (SELECT json_group_array(name ORDER BY seqno) FROM pragma_index_info(i.name)) FROM pragma_index_list($1) i WHERE i.\"unique\" AND NOT i.partial";
const REFERENCES: &str = "SELECT DISTINCT \"table\" FROM pragma_foreign_key_list($1)";

pub async fn read(session: &mut SqliteSession) -> Result<Catalog> {
    let writable = session.writable;
    let mut catalog = Catalog { can_create: writable, folds_case: true, ..Catalog::default() };
    let mut views = Vec::new();
    for mut row in session.query("SELECT name, type, sql FROM sqlite_schema", Vec::new()).await? {
        let (name, kind, sql) = (row.text(), row.text(), row.text().to_lowercase());
        catalog.names.push(name.clone());
        let mut table = ExistingTable { name, can_insert: writable, can_drop: writable, ..ExistingTable::default() };
        match kind.as_str() {
            "table" if !sql.starts_with("create virtual") => {
                let mut ask =
                    async |sql| session.query(sql, vec![Datum::Text(table.name.clone())]).await.map(Vec::into_iter);
                let (columns, unique_keys, references) =
                    (ask(COLUMNS).await?, ask(UNIQUE_KEYS).await?, ask(REFERENCES).await?);
                table.columns = columns.map(column).collect();
                table.unique_keys = unique_keys.filter_map(|mut row| serde_json::from_str(&row.text()).ok()).collect();
                table.references = references.map(|mut row| row.text()).collect();
            }
            "table" | "view" => {
                table.is_view = true;
                views.push((table.name.clone(), sql));
            }
            _ => continue,
        }
        catalog.tables.push(table);
    }
    for at in 0..catalog.tables.len() {
        let name = &catalog.tables[at].name;
        let referrers =
            catalog.tables.iter().filter(|other| other.references.iter().any(|parent| catalog.same_name(parent, name)));
        let readers = views.iter().filter(|(_, sql)| mentions(sql, &name.to_lowercase())).map(|(view, _)| view);
        catalog.tables[at].dependents =
            referrers.map(|other| &other.name).chain(readers).filter(|other| *other != name).cloned().collect();
    }
    Ok(catalog)
}

/// SQLite does not record what a view reads, so any use of the name as a word counts.
fn mentions(sql: &str, name: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(name).any(|(at, _)| !sql[..at].ends_with(in_word) && !sql[at + name.len()..].starts_with(in_word))
}

fn column(mut row: Row) -> ExistingColumn {
    let (name, declared) = (row.text(), row.text());
    ExistingColumn {
        name,
        ty: portable(&declared),
        declared,
        cast: None,
        required: row.flag(),
        generated: row.flag(),
        after_load: None,
    }
}
