//! Opens the screens, and prints what they leave for the scrollback.

use std::io::IsTerminal;
use std::path::Path;

use super::args::{Look, Overrides};
use super::console::say;
use super::summary::{self, Commands};
use super::{Status, connect};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Address, Role};
use crate::tui::{self, Launch, Theme};

pub fn have_terminal() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub async fn open(first: Option<String>, second: Option<String>, overrides: &Overrides, look: &Look) -> Result<Status> {
    let usage = |message: &str, advice: &str| Err(Error::new(ErrorKind::Usage, message).advise(advice));
    let plan = first
        .as_deref()
        .map(Path::new)
        .filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")));
    first.as_deref().and_then(super::args::mistyped_command).map_or(Ok(()), Err)?;
    if !have_terminal() {
        return usage(
            "the screens need a terminal",
            "Without one, use `discover`, `copy`, or `init` and `run`; see --help",
        );
    }
    let launch = match plan {
        Some(_) if second.is_some() => return usage("a plan names its own target", "To use another, add --target URL"),
        Some(path) => {
            let (file, plan) = connect::read_plan(path, overrides)?;
            Launch::Plan(file, Box::new(plan))
        }
        None if first.as_deref() == Some("-") => {
            return usage("the screens cannot read documents from standard input", "Use `copy`, or name a file");
        }
        None => Launch::New {
            source: first.as_ref().or(overrides.source.as_ref()).map(|url| Address::new(Role::Source, url)),
            target: second.as_ref().or(overrides.target.as_ref()).map(|url| Address::new(Role::Target, url)),
            plan_path: None,
        },
    };
    show(launch, if plan.is_some() { overrides } else { &Overrides { source: None, target: None } }, look).await
}

pub async fn show(launch: Launch, overrides: &Overrides, look: &Look) -> Result<Status> {
    let left = tui::run(launch, Theme::choose(look.theme.as_deref())?, !look.no_mouse).await?;
    let commands = left.plan_path.as_ref().map(|path| Commands::new(path, overrides));
    match (left.progress, left.plan_path) {
        (Some(progress), _) => summary::report(&progress, commands.as_ref(), false),
        (None, saved) => {
            saved.into_iter().for_each(|path| say(format_args!("The plan is in {}", path.display())));
            Ok(if left.interrupted { Status::Interrupted } else { Status::Clean })
        }
    }
}
