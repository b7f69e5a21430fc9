//! Expands a suite's `matrix` into combinations, and substitutes their values for `{key}`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::budget::Budget;
use super::keys::{Matrix, Rule, TestEntry, Values};
use super::options::Options;
use super::template::TemplateSource;
use super::values::Pair;

pub const MAX_PARTS: usize = 256;

/// Also matches a shell's `${NAME}`, so that the substitution can recognise it and leave it alone.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$?\{[\w-]+\}").expect("the pattern is valid"));

/// One value for each key of the matrix.
#[derive(Clone, Debug, Default)]
pub struct Combination(BTreeMap<String, String>);

impl Matrix {
    /// Every combination of the matrix's values. An empty matrix has one empty combination.
    pub fn combinations(&self, budget: &Budget) -> Result<Vec<Combination>> {
        if let Some((key, _)) = self.0.iter().find(|(_, values)| values.0.is_empty()) {
            bail!("the matrix key {key:?} has no values: list at least one, or remove the key");
        }
        let parts = self.0.values().fold(1, |parts, values| values.0.len().saturating_mul(parts));
        ensure!(
            parts <= MAX_PARTS,
            "the matrix is over the limit of {MAX_PARTS} parts: use fewer combinations"
        );
        let mut all = vec![Combination::default()];
        for (key, Values(values)) in &self.0 {
            let placeholder = format!("{{{key}}}");
            ensure!(
                PLACEHOLDER.find(&placeholder).is_some_and(|it| it.len() == placeholder.len()),
                "the matrix key {key:?} may hold only letters, digits, '-' and '_'"
            );
            ensure!(
                !["test", "binary"].contains(&key.as_str()),
                "{placeholder} cannot be a matrix key: testjobs replaces it in commands, so rename the key"
            );
            let longest = values.iter().map(String::len).max().unwrap_or(0);
            // Each part has the key and a value in its combination, and again in its name.
            budget.spend(2 * parts, size_of::<(String, String)>() + key.len() + longest)?;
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
    /// The name of this combination's part, such as `api[db=sqlite,python=3.12]`.
    pub fn name(&self, suite: &str) -> String {
        let pairs: Vec<String> =
            self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if pairs.is_empty() { suite.to_owned() } else { format!("{suite}[{}]", pairs.join(",")) }
    }

    /// Substitutes values in a single pass, so that a placeholder inside a value is not expanded.
    ///
    /// Every string of a part's options passes through here, so this is where the strings are
    /// counted. Once the budget is exceeded nothing more is substituted, and the caller must check
    /// the budget.
    fn fill(&self, text: &str, budget: &Budget) -> String {
        _ = budget.spend(1, size_of::<String>() + text.len());
        let value = |found: &Captures<'_>| {
            let key = found[0].strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let value = key.and_then(|key| self.0.get(key));
            let value = value.filter(|value| budget.spend(1, value.len()).is_ok());
            value.map_or_else(|| found[0].to_owned(), String::clone)
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }

    pub fn fill_json(&self, value: &mut Value, budget: &Budget) {
        _ = budget.spend(1, size_of::<Value>());
        match value {
            Value::String(text) => *text = self.fill(text, budget),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_json(item, budget)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    _ = budget.spend(1, size_of::<String>() + key.len());
                    self.fill_json(field, budget);
                }
            }
            _ => {}
        }
    }

    pub fn apply(&self, options: &mut Options, budget: &Budget) -> Result<()> {
        budget.spend(options.tests.as_ref().map_or(0, Vec::len), size_of::<TestEntry>())?;
        budget.spend(options.overrides.as_ref().map_or(0, Vec::len), size_of::<Rule>())?;
        let filled = self.fill_options(options, budget);
        budget.check().and(filled)
    }

    fn fill_options(&self, options: &mut Options, budget: &Budget) -> Result<()> {
        let Options {
            image,
            container,
            workdir,
            service_account,
            artifacts,
            artifacts_image,
            setup,
            ..
        } = options;
        let single =
            [image, container, workdir, service_account, artifacts, artifacts_image, setup];
        let Options { command, test, list_arg, binary, env_from_secret, image_pull_secret, .. } =
            options;
        let lists = [command, test, list_arg, binary, env_from_secret, image_pull_secret];
        let list_command = options.list_command.iter_mut().flat_map(|words| &mut words.0);
        for text in
            single.into_iter().flatten().chain(lists.into_iter().flatten()).chain(list_command)
        {
            *text = self.fill(text, budget);
        }
        let fill = |text: &str| self.fill(text, budget);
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
