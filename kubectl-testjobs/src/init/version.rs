//! Chooses a language's stock image from the versions that a project asks for.

use anyhow::{Result, anyhow};
use pep440_rs::{Version, VersionSpecifiers};

use super::project::{Project, capture, lines, pattern};
use super::suite::Chosen;

/// A language's stock images.
pub struct Images {
    pub language: &'static str,
    pub repository: &'static str,
    /// The tags to try against a range, best first. The first is the default. It is not the newest
    /// release, for which dependencies often have no builds yet.
    pub tags: &'static [&'static str],
    /// The files that hold nothing but a version.
    pub version_files: &'static [&'static str],
    /// The language's names in `.tool-versions`.
    pub tool_names: &'static [&'static str],
    /// The tag for a pinned version, if there is a stock image of that version.
    pub tag_of: fn(&str) -> Option<String>,
    /// Whether a range allows a full version, or nothing if the range does not parse.
    pub allows: fn(range: &str, version: &str) -> Option<bool>,
}

/// What a file says about the language's version.
pub enum Wanted {
    Exactly { version: String, file: String },
    Range { range: String, file: String },
}

impl Images {
    /// Chooses by the version files, or else by the first of `in_manifests` that can be met.
    pub fn choose(
        &self,
        project: &Project,
        in_manifests: Vec<Wanted>,
        doubts: &mut Vec<String>,
    ) -> Result<Chosen<String>> {
        let Self { language, repository, .. } = self;
        let image = |tag: &str, reason| Ok(Chosen::new(format!("{repository}:{tag}"), reason));
        for wanted in self.pins(project)?.into_iter().chain(in_manifests) {
            match wanted {
                Wanted::Exactly { version, file } => match (self.tag_of)(&version) {
                    Some(tag) => {
                        return image(&tag, format!("{file} asks for {language} {version}."));
                    }
                    None => doubts.push(format!(
                        "{file} asks for {language} {version:?}, which names no stock image."
                    )),
                },
                Wanted::Range { range, file } => {
                    let tag = self.best_in(&range).ok_or_else(|| {
                        anyhow!("{file} asks for {language} {range:.100}, which is no range of known versions")
                    })?;
                    return image(&tag, format!("{file} allows {language} {range}."));
                }
            }
        }
        doubts.push(format!("No file gives a version of {language}, so the image is a default."));
        image(self.tags[0], format!("This is the default for {language}."))
    }

    fn pins(&self, project: &Project) -> Result<Vec<Wanted>> {
        let mut pins = Vec::new();
        let mut add = |file: &str, version: Option<&str>| {
            pins.extend(
                version.map(|it| Wanted::Exactly { version: it.into(), file: file.into() }),
            );
        };
        for file in self.version_files {
            let text = project.text(file)?.unwrap_or_default();
            add(file, lines(&text).next().and_then(|line| line.split_whitespace().next()));
        }
        let tools = project.text(".tool-versions")?.unwrap_or_default();
        for mut words in lines(&tools).map(str::split_whitespace) {
            if words.next().is_some_and(|tool| self.tool_names.contains(&tool)) {
                add(".tool-versions", words.next());
            }
        }
        Ok(pins)
    }

    fn best_in(&self, range: &str) -> Option<String> {
        let allows = |version: &str| (self.allows)(range, version) == Some(true);
        // A short tag means the latest release of its series, whose number is not known here.
        let latest = |tag: &str| format!("{tag}{}", ".99".repeat(2 - tag.matches('.').count()));
        if let Some(tag) = self.tags.iter().find(|tag| allows(&latest(tag))) {
            return Some((*tag).to_owned());
        }
        // The range pins one release, or is newer than this program.
        let named = pattern(r"[0-9]+(?:\.[0-9]+){0,2}");
        let mut named = named.find_iter(range).take(20).map(|found| found.as_str());
        named.find(|it| allows(&latest(it))).map(str::to_owned)
    }
}

/// The tag for a plain version of one to three numbers.
pub fn numeric_tag(version: &str) -> Option<String> {
    capture(r"^v?([0-9]+(?:\.[0-9]+){0,2})(?:\.x)*$", version).map(str::to_owned)
}

/// Whether a PEP 440 range allows a version.
pub fn pep440_allows(range: &str, version: &str) -> Option<bool> {
    Some(range.parse::<VersionSpecifiers>().ok()?.contains(&version.parse::<Version>().ok()?))
}

/// Whether a range in npm's notation allows a version.
pub fn semver_allows(range: &str, version: &str) -> Option<bool> {
    let version = nodejs_semver::Version::parse(version).ok()?;
    Some(nodejs_semver::Range::parse(range).ok()?.satisfies(&version))
}
