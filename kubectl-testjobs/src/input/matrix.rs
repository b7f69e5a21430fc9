//! A suite's `matrix`: its combinations, and what each puts in place of `{key}`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::keys::{Matrix, Values};
use super::options::Options;
use super::template::TemplateSource;
use super::values::Pair;

pub const MAX_PARTS: usize = 256;

/// Also takes in a shell's `${NAME}`, to leave it alone.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$?\{[\w-]+\}").expect("the pattern is valid"));

/// A value for each key.
#[derive(Clone, Debug, Default)]
pub struct Combination(BTreeMap<String, String>);

impl Matrix {
    /// An empty matrix has one, which is empty.
    pub fn combinations(&self) -> Result<Vec<Combination>> {
        let mut all = vec![Combination::default()];
        for (key, Values(values)) in &self.0 {
            let placeholder = format!("{{{key}}}");
            ensure!(
                PLACEHOLDER.find(&placeholder).is_some_and(|it| it.len() == placeholder.len()),
                "the matrix key {key:?} may hold only letters, digits, '-' and '_'"
            );
            ensure!(
                !["test", "binary"].contains(&key.as_str()),
                "{placeholder} cannot be a matrix key: it has a meaning already"
            );
            ensure!(!values.is_empty(), "the matrix key {key:?} has no values");
            ensure!(
                all.len() * values.len() <= MAX_PARTS,
                "the matrix is over the limit of {MAX_PARTS} parts"
            );
            let with = |earlier: &Combination, value: &String| {
                let mut combination = earlier.clone();
                combination.0.insert(key.clone(), value.clone());
                combination
            };
            all = all.iter().flat_map(|it| values.iter().map(|value| with(it, value))).collect();
        }
        Ok(all)
    }
}

impl Combination {
    /// Such as `api[db=sqlite,python=3.12]`.
    pub fn name(&self, suite: &str) -> String {
        let pairs: Vec<String> =
            self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if pairs.is_empty() { suite.to_owned() } else { format!("{suite}[{}]", pairs.join(",")) }
    }

    /// In one pass, so that a value stays text.
    fn fill(&self, text: &str) -> String {
        let value = |found: &Captures<'_>| {
            let key = found[0].strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            key.and_then(|key| self.0.get(key)).map_or_else(|| found[0].to_owned(), String::clone)
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }

    pub fn fill_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.fill(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill_json(field)),
            _ => {}
        }
    }

    pub fn apply(&self, options: &mut Options) -> Result<()> {
        let Options {
            image, container, workdir, service_account, artifacts, artifacts_image, ..
        } = options;
        let single = [image, container, workdir, service_account, artifacts, artifacts_image];
        let Options { command, test, list_arg, binary, env_from_secret, image_pull_secret, .. } =
            options;
        let lists = [command, test, list_arg, binary, env_from_secret, image_pull_secret];
        let list_command = options.list_command.iter_mut().flat_map(|words| &mut words.0);
        for text in
            single.into_iter().flatten().chain(lists.into_iter().flatten()).chain(list_command)
        {
            *text = self.fill(text);
        }
        let fill = |text: &str| self.fill(text);
        let template = match &mut options.pod_template {
            Some(TemplateSource::File(path)) => Some(path),
            _ => None,
        };
        for path in template.into_iter().chain(&mut options.tests_from) {
            *path = path.to_str().map_or_else(|| path.clone(), |text| PathBuf::from(fill(text)));
        }
        for entry in options.tests.iter_mut().flatten() {
            entry.name = fill(&entry.name);
            entry.fill(&fill)?;
        }
        options.overrides.iter_mut().flatten().try_for_each(|rule| rule.fill(&fill))?;
        Pair::fill(&mut options.env, &fill)?;
        Pair::fill_checked(&mut options.requests, &fill)?;
        Pair::fill_checked(&mut options.limits, &fill)?;
        Pair::fill_checked(&mut options.label, &fill)
    }
}
