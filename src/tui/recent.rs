//! The plans that were last saved or run. It is a convenience, so nothing here can fail.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::engine::{Ending, Progress, Stores};
use crate::text::{count, percent};

const MOST_PLANS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentPlan {
    pub path: PathBuf,
    pub route: String,
    /// How the last run ended, and when.
    pub last_run: Option<(String, SystemTime)>,
}

impl RecentPlan {
    pub fn last_run_in_words(&self) -> String {
        let ago = |at: &SystemTime| indicatif::HumanDuration(at.elapsed().unwrap_or(Duration::ZERO));
        self.last_run.as_ref().map_or("never run".into(), |(ending, at)| format!("{ending}, {} ago", ago(at)))
    }
}

fn file() -> Option<PathBuf> {
    Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("migrate-tui/recent.json"))
}

/// Newest first.
pub fn load() -> Vec<RecentPlan> {
    let plans: Option<Vec<RecentPlan>> =
        file().and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
    plans.into_iter().flatten().filter(|plan| plan.path.exists()).collect()
}

pub fn remember(plan: &Path, stores: &Stores, run: Option<&Progress>) {
    let (Some(file), Ok(path)) = (file(), plan.canonicalize()) else { return };
    let mut plans = load();
    let earlier = plans.iter().position(|known| known.path == path).and_then(|at| plans.remove(at).last_run);
    let last_run = run.map(|progress| (describe(progress), SystemTime::now())).or(earlier);
    plans.insert(0, RecentPlan { path, route: stores.route(), last_run });
    plans.truncate(MOST_PLANS);
    let _ = file.parent().map(std::fs::create_dir_all);
    let _ = serde_json::to_vec(&plans).map(|json| std::fs::write(file, json));
}

fn describe(progress: &Progress) -> String {
    let books = progress.books();
    match (progress.ending(), progress.total()) {
        (Some(Ending::Finished), _) => format!("✓ finished, {} rejected", count(books.rejected)),
        (Some(Ending::Created), _) => "tables created".into(),
        (_, Some(total)) => format!("! can resume at {}", percent(books.settled(), total)),
        (_, None) => "! can resume".into(),
    }
}
