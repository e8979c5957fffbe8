//! What a run does before and after a job's rows. Each step can be repeated after a crash, also on
//! a target where DDL commits by itself.

use super::ddl::drop_tables;
use super::job::{Action, Job, Phase};
use super::ledger::{Checkpoint, Ledger, taken_over};
use super::rejects::SideFile;
use super::{Prepared, PreparedTable, Stage};
use crate::connector::{KeyRange, Session};
use crate::error::{Error, Reaction, Result};

const DOCUMENTS_PER_RANGE: u64 = 25_000;
const BYTES_PER_RANGE: u64 = 32 << 20;
const RANGES_PER_WORKER: usize = 8;

/// Runs DDL inside a transaction. One is open afterwards, though it may be a new one.
pub async fn run_ddl(session: &mut dyn Session, ledger: &Ledger, statements: &[String]) -> Result<()> {
    for statement in statements {
        session.execute(statement).await?;
    }
    if ledger.0.commits_at_ddl() && !statements.is_empty() { session.execute(ledger.0.begin()).await } else { Ok(()) }
}

/// Records all new jobs, and discards those that they restart, in one commit. So a run that stops
/// early leaves no table whose earlier job could pass for this one's.
pub async fn announce(session: &mut dyn Session, ledger: &Ledger, prepared: &Prepared) -> Result<()> {
    let fresh = || prepared.tables.iter().filter(|table| table.stage == Stage::Fresh);
    session.execute(ledger.0.begin()).await?;
    if prepared.needs_ledger {
        run_ddl(session, ledger, &[prepared.setup.clone(), ledger.create_statements()].concat()).await?;
    }
    for table in fresh() {
        if ledger.lock_job(session, &table.job).await?.is_none() {
            if let Some(old) = table.supersedes {
                ledger.remove_job(session, old).await?;
            }
            let added = ledger.add_job(session, &table.job).await;
            added.map_err(|error| if error.reaction() == Reaction::Reject { taken_over() } else { error })?;
        }
    }
    session.execute("COMMIT").await?;
    fresh()
        .filter_map(|table| table.supersedes)
        .try_for_each(|old| SideFile::of(&prepared.options.plan_path, old).remove())
}

pub async fn split(prepared: &Prepared, table: &PreparedTable) -> Result<Vec<KeyRange>> {
    if table.stage != Stage::Fresh {
        return Ok(Vec::new());
    }
    let details = &table.details;
    let wanted =
        (details.documents.unwrap_or(0) / DOCUMENTS_PER_RANGE).max(details.bytes.unwrap_or(0) / BYTES_PER_RANGE);
    let most = if table.in_order || prepared.workers == 1 { 1 } else { prepared.workers * RANGES_PER_WORKER };
    prepared.stores.source.split(&table.selection, (wanted as usize).clamp(1, most)).await
}

/// Creates or alters the job's tables, and takes its ranges.
pub async fn open(
    session: &mut dyn Session,
    ledger: &Ledger,
    table: &PreparedTable,
    ranges: Vec<KeyRange>,
) -> Result<Vec<Checkpoint>> {
    let mut job = table.job.clone();
    job.record.phase = job.record.phase.max(Phase::Loading);
    job.record.doomed.clear();
    session.execute(ledger.0.begin()).await?;
    let found = ledger.lock_job(session, &job).await?.ok_or_else(taken_over)?;
    // The job is found as it should become if an earlier attempt committed, but its reply was lost.
    if found != job && !found.done {
        run_ddl(session, ledger, &table.ddl.before).await?;
        ledger.update_job(session, &job).await?;
        ledger.add_ranges(session, job.id, ranges).await?;
    }
    let checkpoints = ledger.take_over(session, job.id).await?;
    session.execute("COMMIT").await?;
    Ok(checkpoints)
}

/// Indexes, the swap, and the end of the job. Returns the job as it ended.
pub async fn finish(
    session: &mut dyn Session,
    ledger: &Ledger,
    table: &PreparedTable,
    has_rejects: bool,
) -> Result<Job> {
    let ddl = &table.ddl;
    session.execute(ledger.0.begin()).await?;
    let mut job = ledger.lock_job(session, &table.job).await?.ok_or_else(taken_over)?;
    if !job.done {
        for statement in &ddl.after {
            if let Some(error) = try_on_the_data(session, ledger, statement).await? {
                job.record.warnings.push(format!("the data does not allow `{statement}`: {}", error.message));
            }
        }
        if !ddl.swap.is_empty() {
            (job.record.phase, job.record.aside) = (Phase::Swapping, ddl.old_tables.clone());
            ledger.update_job(session, &job).await?;
            run_ddl(session, ledger, &ddl.swap).await?;
        }
        let scratch =
            job.record.tables.iter().filter(|table| table.action == Action::Scratch).map(|table| &table.load_name);
        let drops = drop_tables(&*ledger.0, job.record.aside.iter().filter(|_| !has_rejects).chain(scratch));
        job.done = true;
        ledger.update_job(session, &job).await?;
        run_ddl(session, ledger, &drops).await?;
    }
    session.execute("COMMIT").await?;
    Ok(job)
}

/// Returns the error of a statement that failed because of the rows, and leaves the transaction usable.
async fn try_on_the_data(session: &mut dyn Session, ledger: &Ledger, statement: &String) -> Result<Option<Error>> {
    if ledger.0.commits_at_ddl() {
        return run_ddl(session, ledger, std::slice::from_ref(statement)).await.map(|()| None);
    }
    match session.execute(&format!("SAVEPOINT step; {statement}; RELEASE SAVEPOINT step")).await {
        Err(error) if error.reaction() == Reaction::Reject => {
            session.execute("ROLLBACK TO SAVEPOINT step; RELEASE SAVEPOINT step").await.map(|()| Some(error))
        }
        done => done.map(|()| None),
    }
}
