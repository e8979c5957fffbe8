//! Themes: a style for each role, from a TOML file with a palette that may inherit from another.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::error::{Context, Error, Result};
use crate::text;

const BUILT_IN: [(&str, &str); 4] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("mono", include_str!("../../themes/mono.toml")),
];
const MAX_BYTES: u64 = 1 << 20;
const MAX_ANCESTORS: usize = 8;

/// What a piece of text is for. The theme decides how that looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ink {
    Text,
    Muted,
    Heading,
    Accent,
    Step,
    Border,
    Focus,
    Selected,
    Key,
    Good,
    Warning,
    Bad,
    Bar,
    Track,
    Chart,
    Field,
    Column,
    Type,
    Value,
}

#[derive(Clone, Debug, Default)]
pub struct Theme {
    styles: BTreeMap<Ink, Style>,
    /// Keys that were not understood.
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    inherits: Option<String>,
    palette: BTreeMap<String, String>,
    roles: BTreeMap<String, String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, serde::de::IgnoredAny>,
}

impl Theme {
    /// `NO_COLOR` comes first, then the theme asked for, then the user's `theme.toml`.
    pub fn choose(asked: Option<&str>) -> Result<Self> {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            return Self::load("mono");
        }
        let own = dirs::config_dir().map(|folder| folder.join("migrate-tui/theme.toml")).filter(|path| path.exists());
        Self::load(&asked.map(Into::into).or(own.map(|path| path.display().to_string())).unwrap_or("dark".into()))
    }

    pub fn load(name: &str) -> Result<Self> {
        let (mut all, mut folder) = (Written { inherits: Some(name.into()), ..Written::default() }, PathBuf::new());
        for _ in 0..MAX_ANCESTORS {
            let Some(name) = all.inherits.take() else { break };
            let mut older = read(&name, &mut folder)?;
            older.palette.append(&mut all.palette);
            older.roles.append(&mut all.roles);
            older.unknown.append(&mut all.unknown);
            all = older;
        }
        if all.inherits.is_some() {
            return Err(Error::other(format!(
                "the theme {name} inherits in a circle, or more than {MAX_ANCESTORS} deep"
            )));
        }
        let unknown = |key: &String| format!("The theme has an unknown key `{key}`");
        let mut theme = Self { styles: BTreeMap::new(), warnings: all.unknown.keys().map(unknown).collect() };
        for (role, words) in &all.roles {
            match serde_json::from_value(role.to_lowercase().into()) {
                Ok(ink) => drop(theme.styles.insert(
                    ink,
                    style(words, &all.palette).map_err(|error| error.at(format!("theme {name}, {role}")))?,
                )),
                Err(_) => theme.warnings.push(unknown(role)),
            }
        }
        Ok(theme)
    }

    pub fn style(&self, ink: Ink) -> Style {
        self.styles.get(&ink).copied().unwrap_or_default()
    }
}

/// A file's own `inherits` starts from its folder.
fn read(name: &str, folder: &mut PathBuf) -> Result<Written> {
    let mut toml = String::new();
    match BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, built_in)) => toml.push_str(built_in),
        None => {
            let path = folder.join(name);
            std::fs::File::open(&path)
                .and_then(|file| text::decoded(file).take(MAX_BYTES).read_to_string(&mut toml))
                .context(format!("cannot read the theme {}", path.display()))
                .map_err(|error| {
                    error.advise(format!("Name a file, or one of {}", text::list(BUILT_IN.map(|(name, _)| name))))
                })?;
            *folder = path.parent().unwrap_or(Path::new("")).into();
        }
    }
    toml_edit::de::from_str(&toml).map_err(|error| crate::plan::explain_toml(&error, &toml, &name))
}

fn style(words: &str, palette: &BTreeMap<String, String>) -> Result<Style> {
    let colour = |word: &str| {
        let named = palette.get(word).map_or(word, String::as_str);
        named.parse::<Color>().map_err(|_| Error::other(format!("`{named}` is not a colour or a style")))
    };
    let (mut style, mut words) = (Style::new(), words.split_whitespace());
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word.eq_ignore_ascii_case("on") => style.bg(colour(words.next().unwrap_or_default())?),
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_themes_load_cleanly_and_mono_has_no_colour() {
        for (name, _) in BUILT_IN {
            assert_eq!(Theme::load(name).unwrap().warnings, [""; 0]);
        }
        assert!(Theme::load("mono").unwrap().styles.values().all(|style| style.fg.is_none() && style.bg.is_none()));
    }

    #[test]
    fn a_file_recolours_what_it_inherits_and_unknown_keys_only_warn() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "inherits = 'dark'\n[palette]\nmain = '#102030'\n[roles]\nglow = 'red'").unwrap();
        let theme = Theme::load(file.path().to_str().unwrap()).unwrap();
        assert_eq!(theme.style(Ink::Key), Style::new().fg(Color::Rgb(16, 32, 48)).bold());
        assert_eq!(theme.warnings, ["The theme has an unknown key `glow`"]);
    }
}
