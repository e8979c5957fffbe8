//! Removes what a plan's runs left besides the copy: ledger entries, rejects, and working tables.

use std::path::Path;

use super::ddl::drop_tables;
use super::history::{job_of, jobs_of};
use super::job::{Job, Record};
use super::ledger::Ledger;
use super::phases::run_ddl;
use super::rejects::SideFile;
use crate::connector::{Access, Catalog, Target};
use crate::error::Result;
use crate::plan::Table;
use crate::text::plural;

pub struct Cleanup {
    /// What will be deleted, in words. Empty if there is nothing.
    pub losses: Vec<String>,
    jobs: Vec<Job>,
    tables: Vec<String>,
    files: Vec<SideFile>,
    catalog: Catalog,
}

impl Cleanup {
    pub async fn find(target: &dyn Target, tables: &[Table], plan: &Path) -> Result<Self> {
        let (mut session, ledger) = (target.session(Access::Read).await?, Ledger(target.dialect()));
        let catalog = session.catalog().await?;
        let all = ledger.jobs(&mut *session, &catalog).await?;
        let plan_name = Record::name_of(plan);
        let mut jobs = Vec::new();
        for table in tables {
            let live = jobs_of(&all, &catalog, &table.body.name);
            let own = job_of(&live, &plan_name, table);
            // Jobs whose table was later made anew belong to no plan any more.
            let goes = |job: &&Job| own == Some(job) || job.record.plan_name == plan_name || !live.contains(job);
            jobs.extend(all.iter().filter(|job| catalog.same_name(&job.name, &table.body.name)).filter(goes).cloned());
        }
        let (mut losses, mut dropped) = (Vec::new(), Vec::new());
        for job in &jobs {
            let rejected = ledger.checkpoints(&mut *session, job.id).await?.iter().map(|range| range.rejected).sum();
            let rejects =
                if rejected > 0 { format!(", with {}", plural(rejected, "rejected document")) } else { String::new() };
            let unfinished = if job.done { "" } else { "; the copy is unfinished, and cannot be resumed afterwards" };
            losses.push(format!(
                "the ledger's record of {} from {}{rejects}{unfinished}",
                job.name, job.record.plan_name
            ));
            dropped.extend(
                job.record
                    .leftovers
                    .iter()
                    .chain(&job.record.aside)
                    .chain(job.working_tables())
                    .filter(|name| catalog.table(name).is_some())
                    .cloned(),
            );
        }
        // A name that a job has given up may be in use by a later one.
        let in_use = |name: &String| {
            all.iter()
                .filter(|job| !jobs.contains(job))
                .any(|job| job.record.aside.iter().chain(job.working_tables()).any(|used| used == name))
        };
        let dropped: Vec<_> =
            dropped.into_iter().filter(|name| !in_use(name)).collect::<indexmap::IndexSet<_>>().into_iter().collect();
        losses.extend(dropped.iter().map(|name| format!("the table {name}")));
        let files: Vec<_> = jobs.iter().map(|job| SideFile::of(plan, job.id)).filter(|file| file.0.exists()).collect();
        losses.extend(files.iter().map(|file| format!("the file {}", file.0.display())));
        Ok(Self { losses, jobs, tables: dropped, files, catalog })
    }

    pub async fn apply(self, target: &dyn Target) -> Result<()> {
        let (mut session, ledger) = (target.session(Access::Write).await?, Ledger(target.dialect()));
        session.execute(ledger.0.begin()).await?;
        run_ddl(&mut *session, &ledger, &drop_tables(&*ledger.0, self.tables.iter())).await?;
        for job in &self.jobs {
            ledger.remove_job(&mut *session, job.id).await?;
        }
        ledger.drop_if_empty(&mut *session, &self.catalog).await?;
        session.execute("COMMIT").await?;
        self.files.iter().try_for_each(SideFile::remove)
    }
}
