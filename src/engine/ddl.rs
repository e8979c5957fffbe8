//! The statements that run before and after a table's rows. What is shown is what runs.

use super::job::{Action, Placement};
use crate::connector::sql::{self, quote, quote_all};
use crate::connector::{Catalog, Dialect};
use crate::mapping::{IndexLayout, Layout, TableLayout, TableRole};
use crate::plan::OWN_PREFIX;
use crate::plan::naming::Names;

#[derive(Clone, Debug, Default)]
pub struct Ddl {
    /// Creates the tables, or alters them for a changed plan.
    pub before: Vec<String>,
    /// Indexes, foreign keys and statistics. One that the data does not allow becomes a warning.
    pub after: Vec<String>,
    pub swap: Vec<String>,
    /// The names that replaced tables step aside under, parents first.
    pub old_tables: Vec<String>,
}

pub struct DdlWriter<'a> {
    pub dialect: &'a dyn Dialect,
    pub catalog: &'a Catalog,
    /// Everything in the target's name space, and everything planned for it.
    pub names: &'a mut Names,
    pub layout: &'a Layout,
    pub placements: &'a [Placement],
}

impl DdlWriter<'_> {
    pub fn create(&mut self) -> Vec<String> {
        let mut statements = Vec::new();
        for (table, placement) in
            self.layout.tables.iter().zip(self.placements).filter(|(_, placement)| placement.action != Action::Existing)
        {
            let mut constraints = Vec::new();
            if !table.key.is_empty() {
                let name = self.names.settle(&format!("{}_pkey", table.name));
                constraints.push(format!("CONSTRAINT {} PRIMARY KEY ({})", quote(&name), quote_all(table.key_names())));
            }
            if !self.dialect.adds_foreign_keys_later() {
                constraints.extend(self.foreign_key(table, placement));
            }
            for index in self.layout.indexes.iter().filter(|index| self.layout.tables[index.table].name == table.name) {
                constraints.extend(self.inline_index(index));
            }
            statements.push(sql::create_table(self.dialect, &placement.load_name, table, constraints));
        }
        statements
    }

    fn inline_index(&self, index: &IndexLayout) -> Option<String> {
        let table = &self.layout.tables[index.table];
        let column = |name: &String| table.columns.iter().zip(0..).find(|(column, _)| column.name == *name);
        let columns: Vec<_> =
            index.columns.iter().filter_map(column).map(|(column, at)| (column, table.key.contains(&at))).collect();
        // Such a name only has to be distinct within its table.
        let number = self.layout.indexes.iter().position(|other| std::ptr::eq(other, index)).unwrap_or(0) + 1;
        let name = Names::new(self.dialect.limits(), [""]).settle(&format!("{}_idx{number}", index.columns.join("_")));
        self.dialect.inline_index(&name, &columns, index.unique)
    }

    /// Only between two tables that the job makes: it would bind an existing table too.
    fn foreign_key(&mut self, table: &TableLayout, placement: &Placement) -> Option<String> {
        let TableRole::Child { parent, .. } = table.role else { return None };
        let (parent, parents_place) = (&self.layout.tables[parent], &self.placements[parent]);
        (placement.action != Action::Existing && parents_place.action != Action::Existing).then(|| {
            format!(
                "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE CASCADE",
                quote(&self.names.settle(&format!("{}_parent", table.name))),
                quote_all(table.key_names().take(parent.key.len())),
                self.dialect.table(&parents_place.load_name),
                quote_all(parent.key_names())
            )
        })
    }

    pub fn finish(&mut self, before: Vec<String>) -> Ddl {
        let mut ddl = Ddl { before, ..Ddl::default() };
        let dialect = self.dialect;
        for index in self.layout.indexes.iter().filter(|index| self.placements[index.table].action != Action::Existing)
        {
            if self.inline_index(index).is_some() {
                continue;
            }
            let placement = &self.placements[index.table];
            ddl.after.push(format!(
                "CREATE {}INDEX {} ON {} ({})",
                if index.unique { "UNIQUE " } else { "" },
                quote(&self.names.settle(&format!("{}_{}_idx", placement.name, index.columns.join("_")))),
                dialect.table(&placement.load_name),
                quote_all(&index.columns)
            ));
        }
        for (table, placement) in self.layout.tables.iter().zip(self.placements) {
            let name = dialect.table(&placement.load_name);
            match placement.action {
                Action::Scratch => {}
                Action::Existing => {
                    let existing = self.catalog.table(&placement.name);
                    ddl.after.extend(
                        table.columns.iter().filter_map(|column| existing?.column(&column.name)?.after_load.clone()),
                    );
                }
                Action::Create | Action::Replace => {
                    let later = self.foreign_key(table, placement).filter(|_| dialect.adds_foreign_keys_later());
                    ddl.after.extend(later.map(|key| format!("ALTER TABLE {name} ADD {key}")));
                    let indexes =
                        self.layout.indexes.iter().filter(|index| self.layout.tables[index.table].name == table.name);
                    let mut columns: Vec<_> =
                        table.key_names().chain(indexes.flat_map(|index| &index.columns).map(String::as_str)).collect();
                    columns.sort_unstable();
                    columns.dedup();
                    ddl.after.push(dialect.analyze(&placement.load_name, &columns));
                }
            }
        }
        let mut renames = Vec::new();
        for placement in self.placements.iter().filter(|placement| placement.action == Action::Replace) {
            if let Some(old) = self.catalog.table(&placement.name) {
                ddl.old_tables.push(self.names.settle(&format!("{OWN_PREFIX}old_{}", old.name)));
                renames.extend(ddl.old_tables.last().map(|aside| (old.name.clone(), aside.clone())));
            }
            renames.push((placement.load_name.clone(), placement.name.clone()));
        }
        ddl.swap = dialect.rename_tables(&renames);
        ddl
    }
}

/// Drops children before their parents.
pub fn drop_tables<'a>(
    dialect: &dyn Dialect,
    parents_first: impl DoubleEndedIterator<Item = &'a String>,
) -> Vec<String> {
    parents_first.rev().map(|name| sql::drop_table(dialect, name)).collect()
}
