//! Connect: two addresses, a checklist for each, and the recent plans.

mod view;

use tui_input::Input;

pub use view::view;

use super::app::{App, Screen};
use super::effects::{Effect, Opened};
use super::filter::Typed;
use super::keymap::{Action, Move};
use super::overlay::{Choice, Menu, Overlay};
use super::pick::Pick;
use super::recent::RecentPlan;
use crate::connector::Checklist;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Address, Plan, Role, Secret};

/// The focus goes through the source's URL and password, the target's, and then this.
const RECENT: usize = 4;

pub struct Connect {
    sides: [Side; 2],
    pub recent: Vec<RecentPlan>,
    pub cursor: usize,
    revealed: bool,
    /// Whether to go on to Pick as soon as every address that was given works.
    eager: bool,
}

#[derive(Default)]
struct Side {
    url: Input,
    password: Input,
    state: State,
    checklist: Checklist,
}

#[derive(Clone, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    Connecting,
    Ready,
    Failed(Error),
}

fn url_field(role: Role) -> usize {
    role as usize * 2
}

impl Connect {
    pub fn new(plan: &Plan, recent: Vec<RecentPlan>) -> Self {
        let side = |address: &Address| Side { url: address.to_string().into(), ..Side::default() };
        Self { sides: [side(&plan.source), side(&plan.target)], recent, cursor: 0, revealed: false, eager: false }
    }

    pub fn fields(&self) -> usize {
        RECENT + usize::from(!self.recent.is_empty())
    }
}

impl Side {
    fn is_blank(&self) -> bool {
        self.url.value().trim().is_empty()
    }
}

impl App {
    fn address(&mut self, role: Role) -> &mut Address {
        if role == Role::Source { &mut self.draft.plan.source } else { &mut self.draft.plan.target }
    }

    pub fn connect_both(&mut self) {
        self.connect.eager = true;
        [Role::Source, Role::Target].into_iter().for_each(|role| self.connect_to(role));
    }

    fn disconnect(&mut self, role: Role) {
        let side = &mut self.connect.sides[role as usize];
        (side.state, side.checklist, self.review) = Default::default();
        if role == Role::Source { self.source = None } else { self.target = None }
    }

    fn connect_to(&mut self, role: Role) {
        self.disconnect(role);
        let side = &self.connect.sides[role as usize];
        let (url, password, is_blank) =
            (side.url.value().to_owned(), side.password.value().to_owned(), side.is_blank());
        let address = self.address(role);
        if url != address.to_string() {
            let earlier = std::mem::replace(address, Address::new(role, &url));
            address.inherit(&earlier);
        }
        if !password.is_empty() {
            address.set_password(Secret::new(password));
        }
        let effect = Effect::Connect(address.clone());
        if !is_blank {
            self.ask(effect);
            self.connect.sides[role as usize].state = State::Connecting;
        }
    }

    pub fn use_database(&mut self, role: Role, name: &str) {
        self.address(role).set_database(name);
        self.connect.sides[role as usize].url = self.address(role).to_string().into();
        self.connect_to(role);
    }

    pub fn connected(&mut self, role: Role, checklist: Checklist, opened: Result<Opened>) {
        let side = &mut self.connect.sides[role as usize];
        if side.state != State::Connecting {
            return;
        }
        (side.checklist, side.state) =
            (checklist, opened.as_ref().map_or_else(|error| State::Failed(error.clone()), |_| State::Ready));
        match opened {
            Ok(Opened::Source(source, collections, free_path)) => {
                if self.draft.saved_path().is_none() {
                    self.draft
                        .plan
                        .tables
                        .retain(|table| collections.iter().any(|collection| collection.name == table.from));
                }
                if self.draft.file.path.as_os_str().is_empty() {
                    self.draft.file.path = free_path;
                }
                (self.source, self.pick) = (Some(source), Pick::new(collections));
                self.pick_planned();
                if self.pane < url_field(Role::Target) && self.connect.sides[1].state != State::Ready {
                    self.pane = url_field(Role::Target);
                }
            }
            Ok(Opened::Target(target, catalog)) => {
                let drafter = &mut self.draft.drafter;
                (drafter.suggester.limits, drafter.catalog) = (target.dialect().limits().clone(), catalog);
                (drafter.dialect, self.target) = (Some(target.dialect()), Some(target));
                self.suggest_again(None);
            }
            Err(error) => self.point_at_fault(role, error),
        }
        let [source, target] = &self.connect.sides;
        let is_ready =
            source.state == State::Ready && (target.state == State::Ready || (target.is_blank() && self.connect.eager));
        if is_ready && self.screen == Screen::Connect {
            self.go(Screen::Pick);
        }
    }

    fn point_at_fault(&mut self, role: Role, error: Error) {
        if self.screen != Screen::Connect {
            return self.complain(&error.at(role));
        }
        let needs_password =
            matches!(error.kind, ErrorKind::Login | ErrorKind::MissingSecret { .. }) && self.address(role).names_user();
        if role == Role::Source || !matches!(self.connect.sides[0].state, State::Failed(_)) {
            self.pane = url_field(role) + usize::from(needs_password);
        }
        if needs_password {
            self.connect.sides[role as usize].password.reset();
        }
        if let ErrorKind::WhichDatabase(names) = error.kind
            && !names.is_empty()
            && self.overlay.is_none()
        {
            let item = |name: String| (name.clone(), String::new(), Choice::Database(role, name));
            self.overlay = Some(Overlay::Menu(Menu::new(
                format!("Which database is the {role}?"),
                names.into_iter().map(item).collect(),
            )));
        }
    }

    fn role_in_focus(&self) -> Option<Role> {
        [Role::Source, Role::Target].get(self.pane / 2).copied()
    }

    /// Returns whether a field took the key.
    pub fn type_into_connect(&mut self, typed: Typed<'_>) -> bool {
        let Some(role) = self.role_in_focus() else { return false };
        let side = &mut self.connect.sides[role as usize];
        let field = if self.pane == url_field(role) { &mut side.url } else { &mut side.password };
        let before = field.value().to_owned();
        let took = typed.edit(field);
        if field.value() != before {
            self.connect.eager = false;
            self.disconnect(role);
        }
        took
    }

    pub fn act_in_connect(&mut self, action: Action) {
        match (action, self.role_in_focus()) {
            (Action::Reveal, _) => self.connect.revealed ^= true,
            (Action::Next, _) => self.go(Screen::Pick),
            (Action::Open, None) => self
                .effects
                .extend(self.connect.recent.get(self.connect.cursor).map(|plan| Effect::OpenPlan(plan.path.clone()))),
            (Action::Open, Some(Role::Source)) if self.connect.sides[0].is_blank() => {
                self.say(super::Ink::Warning, "Type the source's URL or path first")
            }
            (Action::Open, Some(focused)) => {
                self.connect.eager = focused == Role::Target;
                for role in [Role::Source, Role::Target] {
                    let state = &self.connect.sides[role as usize].state;
                    if *state == State::Idle || (role == focused && *state != State::Ready) {
                        self.connect_to(role);
                    }
                }
                match (
                    self.source.is_some(),
                    self.target.is_some() || (self.connect.eager && self.connect.sides[1].is_blank()),
                ) {
                    (true, true) => self.go(Screen::Pick),
                    (true, false) => self.pane = self.pane.max(url_field(Role::Target)),
                    (false, _) => {}
                }
            }
            (Action::Move(step), None) if step != Move::Up || self.connect.cursor > 0 => {
                step.apply(&mut self.connect.cursor, self.connect.recent.len())
            }
            (Action::Move(step), _) => step.apply(&mut self.pane, self.connect.fields()),
            _ => {}
        }
    }
}
