//! Text fields, and the filter that narrows a list as one types.

use crossterm::event::{Event, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

/// What a text field can be given.
#[derive(Clone, Copy)]
pub enum Typed<'a> {
    Key(KeyEvent),
    Paste(&'a str),
}

impl Typed<'_> {
    /// Returns whether the field took it.
    pub fn edit(self, input: &mut Input) -> bool {
        match self {
            Self::Key(key) => {
                let event = Event::Key(key);
                input.handle_event(&event);
                tui_input::backend::crossterm::to_input_request(&event).is_some()
            }
            Self::Paste(text) => {
                for letter in text.trim_matches(['\r', '\n']).chars() {
                    input.handle(InputRequest::InsertChar(if letter.is_control() { ' ' } else { letter }));
                }
                true
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub input: Input,
    pub typing: bool,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        !self.input.value().is_empty()
    }

    /// Letter case counts only if a capital was typed.
    pub fn matches(&self, text: &str) -> bool {
        let wanted = self.input.value();
        wanted.is_empty()
            || if wanted.contains(char::is_uppercase) {
                text.contains(wanted)
            } else {
                text.to_lowercase().contains(wanted)
            }
    }

    /// For the foot of the list.
    pub fn caption(&self, shown: usize, all: usize) -> String {
        match (self.typing, self.is_set()) {
            (false, false) => "/ to filter".into(),
            (typing, _) => format!("/{}{}  {shown} of {all}", self.input.value(), if typing { "▏" } else { "" }),
        }
    }
}
