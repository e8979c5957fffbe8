//! Takes the terminal, and gives it back on every way out.

use std::io::{self, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;

use crate::error::{Context, Error, Result};

static HELD: AtomicBool = AtomicBool::new(false);
static PANIC: Notify = Notify::const_new();

/// Safe to call at any time, and more than once.
fn restore() {
    if HELD.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

pub struct Terminal {
    /// Never dropped, because its drop prints, and so panics, once the terminal has hung up.
    screen: std::mem::ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>,
}

impl Terminal {
    pub fn take(mouse: bool) -> Result<Self> {
        static HOOK: std::sync::Once = std::sync::Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
                PANIC.notify_one();
            }));
        });
        let take = || {
            HELD.store(true, Ordering::SeqCst);
            terminal::enable_raw_mode()?;
            execute!(
                io::stdout(),
                EnterAlternateScreen,
                terminal::Clear(terminal::ClearType::All),
                EnableBracketedPaste
            )?;
            mouse.then(|| execute!(io::stdout(), EnableMouseCapture)).transpose()?;
            ratatui::Terminal::new(CrosstermBackend::new(io::stdout()))
        };
        let screen = take().inspect_err(|_| restore()).context("cannot open the screens")?;
        Ok(Self { screen: std::mem::ManuallyDrop::new(screen) })
    }

    pub fn draw(&mut self, view: impl FnOnce(&mut ratatui::Frame<'_>)) -> Result<()> {
        // After a panic on another thread, drawing would spoil its message.
        if HELD.load(Ordering::SeqCst) { self.screen.draw(view).map(drop).context("cannot draw") } else { Ok(()) }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Ends when any thread has panicked.
pub async fn panicked() {
    PANIC.notified().await;
}

/// Through the terminal, so that it works over SSH.
pub fn copy_to_clipboard(text: &str) {
    let _ = execute!(io::stdout(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text));
}

/// Returns once the shell has brought the program back.
pub fn suspend() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP);
}

pub async fn edit(text: &str) -> Result<String> {
    let setting = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|value| !value.trim().is_empty());
    let words = shell_words::split(setting.as_deref().unwrap_or("vi")).context("cannot read $VISUAL or $EDITOR")?;
    let (editor, arguments) = words.split_first().ok_or_else(|| Error::other("$VISUAL or $EDITOR names no program"))?;
    let file = tempfile::Builder::new().prefix("plan-").suffix(".toml").tempfile();
    let file = file
        .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file))
        .context("cannot write the plan for the editor")?;
    let status = tokio::process::Command::new(editor)
        .args(arguments)
        .arg(file.path())
        .status()
        .await
        .context(format!("cannot start {editor}"))?;
    if !status.success() {
        return Err(Error::other(format!("{editor} ended with {status}, so the plan is unchanged")));
    }
    Ok(crate::plan::PlanFile::read(file.path())?.text)
}

/// Requests from outside to end: an interrupt, a termination, or a terminal that hung up.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn new() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?]))
    }

    pub async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize};

    use super::*;

    /// The test runs itself again in a pseudo-terminal, and that run is the one that panics.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_on_a_worker_gives_the_terminal_back_and_ends_the_screens() {
        const INSIDE: &str = "MIGRATE_TUI_TEST_INSIDE_TERMINAL";
        if std::env::var_os(INSIDE).is_some() {
            std::mem::forget(Terminal::take(true).unwrap());
            tokio::spawn(async { panic!("on purpose") });
            panicked().await;
        } else {
            let pty = portable_pty::native_pty_system().openpty(PtySize::default()).unwrap();
            let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
            command.args(["a_panic_on_a_worker", "--nocapture"]);
            command.env(INSIDE, "1");
            let mut child = pty.slave.spawn_command(command).unwrap();
            drop(pty.slave);
            let mut printed = String::new();
            let _ = pty.master.try_clone_reader().unwrap().read_to_string(&mut printed);
            assert!(child.wait().unwrap().success(), "{printed}");
            let restored = printed.split_once("on purpose").unwrap().0;
            // The mouse, paste, the alternate screen and the cursor.
            assert!(["?1000l", "?2004l", "?1049l", "?25h"].iter().all(|code| restored.contains(code)), "{printed:?}");
            assert!(format!("{:?}", pty.master.get_termios().unwrap().local_flags).contains("ICANON"));
        }
    }
}
