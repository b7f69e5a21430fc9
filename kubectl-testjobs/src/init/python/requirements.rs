//! Finds the lists of requirements that a Python project's tests need, among all that it has.

use std::collections::BTreeSet;

use anyhow::Result;
use configparser::ini::Ini;
use serde_json::Value;

use super::Installer;
use super::manifests::Manifests;
use crate::init::project::{Project, capture, fields, lines, pattern, strings};
use crate::init::suite::quote;

/// How an installer is told of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The list is installed with the project, unasked.
    Project,
    Extra,
    Group,
    File,
    /// The list belongs to another tool, so each requirement must be spelled out.
    Inline,
}

/// What a list is for, going by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Running,
    Testing,
    Developing,
    Other,
}

/// A named list of requirements.
#[derive(Clone)]
struct List {
    place: Place,
    name: String,
    file: String,
    requirements: Vec<String>,
}

impl List {
    fn new<S: Into<String>>(
        place: Place,
        name: &str,
        file: &str,
        requirements: impl IntoIterator<Item = S>,
    ) -> Self {
        let requirements = requirements.into_iter().map(Into::into).collect();
        Self { place, name: name.into(), file: file.into(), requirements }
    }

    fn purpose(&self) -> Purpose {
        let name = self.name.to_lowercase();
        let words = name.trim_end_matches(".txt").split(['-', '_', '.', '/']);
        let words: Vec<&str> = words.filter(|it| !["requirements", "hatch"].contains(it)).collect();
        match words[..] {
            _ if self.place == Place::Project => Purpose::Running,
            [] | ["base" | "common" | "main"] if self.place == Place::File => Purpose::Running,
            ["test" | "tests" | "testing" | "pytest" | "unit" | "unittest"]
            | ["unit", "test" | "tests"] => Purpose::Testing,
            ["dev" | "develop" | "devel" | "development" | "default" | "local"] => {
                Purpose::Developing
            }
            _ => Purpose::Other,
        }
    }

    /// Whether the list has pytest, or one of its plugins, which all depend on pytest.
    fn has_pytest(&self) -> bool {
        self.has("pytest")
    }

    fn has(&self, package: &str) -> bool {
        self.requirements.iter().any(|it| it.to_lowercase().replace('_', "-").starts_with(package))
    }
}

/// The lists to install.
pub struct Needs {
    lists: Vec<List>,
    /// The file that names pytest. Without one, pytest is installed as well.
    pub pytest_in: Option<String>,
    pub has_pytest_django: bool,
}

impl Needs {
    pub(super) fn find(
        project: &Project,
        manifests: &Manifests,
        installer: Installer,
        doubts: &mut Vec<String>,
    ) -> Result<Self> {
        let mut all = in_pyproject(&manifests.pyproject, installer);
        all.extend(in_setuptools(manifests));
        let is_locked = installer != Installer::Pip;
        // Beside a lock file, a requirements file is usually an export of it.
        if !is_locked || !all.iter().any(List::has_pytest) {
            let files = in_files(project)?.into_iter();
            all.extend(files.filter(|it| !is_locked || it.purpose() != Purpose::Running));
        }
        let tox = Tox::read(manifests);
        let is_wanted = |list: &&List| {
            matches!(list.purpose(), Purpose::Running | Purpose::Testing) || tox.asks_for(list)
        };
        let mut lists: Vec<List> = all.iter().filter(is_wanted).cloned().collect();
        let for_developers = || all.iter().filter(|it| it.purpose() == Purpose::Developing);
        let has_test_list = lists.iter().any(|it| it.purpose() == Purpose::Testing);
        // A plugin of pytest needs pytest to run at all, which says nothing of what its tests need.
        if !lists.iter().any(|it| it.has_pytest() && it.purpose() != Purpose::Running) {
            // A developer's list often has slow and fragile tools, so it is only the second choice.
            if let Some(list) =
                for_developers().chain(&lists).chain(&all).find(|it| it.has_pytest())
            {
                lists.push(list.clone());
            } else if !tox.deps.is_empty() {
                lists.extend(tox.lists(project, doubts)?);
            } else if !has_test_list {
                lists.extend(for_developers().next().cloned());
            }
        }
        let mut seen = BTreeSet::new();
        lists.retain(|it| seen.insert((it.place as u8, it.name.clone())));
        if manifests.setup_py.contains("extras_require")
            && !all.iter().any(|it| it.place == Place::Extra)
        {
            doubts.push("setup.py computes its extras, so none of them is installed.".into());
        }
        let pytest_in = lists.iter().find(|it| it.has_pytest()).map(|it| it.file.clone());
        if pytest_in.is_none() {
            doubts.push(
                "No list of requirements names pytest, so its latest version is installed.".into(),
            );
        }
        let has_pytest_django = lists.iter().any(|it| it.has("pytest-django"));
        Ok(Self { lists, pytest_in, has_pytest_django })
    }

    pub fn names(&self, place: Place) -> impl Iterator<Item = &str> {
        self.lists.iter().filter(move |it| it.place == place).map(|it| it.name.as_str())
    }

    /// Shell text with `flag` before each list's name. Like all such text here, it starts with a
    /// space unless it is empty.
    pub fn flags(&self, place: Place, flag: &str) -> Result<String> {
        self.names(place).map(|name| Ok(format!(" {flag} {}", quote(name)?))).collect()
    }

    /// Shell text with the requirements that must be spelled out.
    pub fn packages(&self) -> Result<String> {
        let inline = self.lists.iter().filter(|it| it.place == Place::Inline);
        let named = inline.flat_map(|it| &it.requirements).map(String::as_str);
        // A requirement must not turn into one of pip's options.
        let named = named.filter(|it| !it.starts_with('-'));
        let pytest = self.pytest_in.is_none().then_some("pytest");
        named.chain(pytest).map(|it| Ok(format!(" {}", quote(it)?))).collect()
    }

    /// Shell text with pip's arguments for all that a lock file does not cover.
    pub fn unlocked(&self) -> Result<Option<String>> {
        let arguments = self.flags(Place::File, "-r")? + &self.packages()?;
        Ok(Some(arguments).filter(|it| !it.is_empty()))
    }

    /// The end of a sentence that names the lists.
    pub fn description(&self) -> String {
        let describe = |List { place, name, file, .. }: &List| match place {
            Place::Project => None,
            Place::Extra => Some(format!("the extra {name:?} of {file}")),
            Place::Group => Some(format!("the group {name:?} of {file}")),
            Place::File => Some(name.clone()),
            Place::Inline => Some(format!("the list {name:?} of {file}")),
        };
        let each: Vec<String> = self.lists.iter().filter_map(describe).collect();
        if each.is_empty() { String::new() } else { format!(", with {}", each.join(" and ")) }
    }
}

fn in_pyproject(pyproject: &Value, installer: Installer) -> Vec<List> {
    let (project, tool) = (&pyproject["project"], &pyproject["tool"]);
    let mut lists = Vec::new();
    let mut add = |place, name: &str, requirements: Vec<&str>| {
        if !requirements.is_empty() {
            lists.push(List::new(place, name, "pyproject.toml", requirements));
        }
    };
    let keys = |table| fields(table).map(|(name, _)| name).collect::<Vec<_>>();
    add(Place::Project, "dependencies", strings(&project["dependencies"]).collect());
    let groups = &pyproject["dependency-groups"];
    for (name, _) in fields(groups) {
        add(Place::Group, name, group_requirements(groups, name));
    }
    for (name, extra) in fields(&project["optional-dependencies"]) {
        add(Place::Extra, name, strings(extra).collect());
    }
    if installer == Installer::Poetry {
        let poetry = &tool["poetry"];
        let required = fields(&poetry["dependencies"]).filter(|(_, it)| it["optional"] != true);
        add(Place::Project, "poetry", required.map(|(name, _)| name).collect());
        add(Place::Project, "dev-dependencies", keys(&poetry["dev-dependencies"]));
        for (name, group) in fields(&poetry["group"]) {
            add(Place::Group, name, keys(&group["dependencies"]));
        }
        for (name, extra) in fields(&poetry["extras"]) {
            add(Place::Extra, name, strings(extra).collect());
        }
    }
    let place = if installer == Installer::Uv { Place::Project } else { Place::Inline };
    add(place, "dev", strings(&tool["uv"]["dev-dependencies"]).collect());
    if installer == Installer::Pip {
        for (name, list) in fields(&tool["pdm"]["dev-dependencies"]) {
            add(Place::Inline, name, strings(list).collect());
        }
        for (name, env) in fields(&tool["hatch"]["envs"]) {
            let both = strings(&env["dependencies"]).chain(strings(&env["extra-dependencies"]));
            add(Place::Inline, name, both.filter(|it| !it.contains('{')).collect());
        }
    }
    lists
}

/// The requirements of a dependency group, and of the groups that it includes.
fn group_requirements<'a>(groups: &'a Value, name: &'a str) -> Vec<&'a str> {
    let (mut pending, mut seen, mut requirements) = (vec![name], BTreeSet::new(), Vec::new());
    while let Some(name) = pending.pop() {
        if seen.insert(name) {
            requirements.extend(strings(&groups[name]));
            let items = groups[name].as_array().into_iter().flatten();
            pending.extend(items.filter_map(|it| it["include-group"].as_str()));
        }
    }
    requirements
}

fn in_setuptools(manifests: &Manifests) -> Vec<List> {
    let Manifests { setup_cfg, setup_py, .. } = manifests;
    let mut lists = Vec::new();
    for (name, value) in setup_cfg.get_map_ref().get("options.extras_require").into_iter().flatten()
    {
        lists.push(List::new(
            Place::Extra,
            name,
            "setup.cfg",
            lines(value.as_deref().unwrap_or_default()),
        ));
    }
    // The parser keeps no order, and the same files must give the same suite.
    lists.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some(value) = setup_cfg.get("options", "tests_require") {
        lists.push(List::new(Place::Inline, "tests", "setup.cfg", lines(&value)));
    }
    let literal = pattern(r#""([^"]*)"|'([^']*)'"#);
    let literals = |code: &str| -> Vec<String> {
        literal.captures_iter(code).map(|it| it.extract::<1>().1[0].to_owned()).collect()
    };
    // A value is a list of literals, or a variable that was given such a list.
    let list = r#"\[(?:"[^"]*"|'[^']*'|[^\]"'])*\]"#;
    let resolve = |value: &str| {
        if value.starts_with('[') {
            return literals(value);
        }
        capture(&format!(r"(?m)^{value}\s*=\s*({list})"), setup_py)
            .map(literals)
            .unwrap_or_default()
    };
    let value = format!(r"({list}|[A-Za-z_][A-Za-z0-9_]{{0,99}})");
    if let Some(extras) =
        capture(r"(?is)extras(?:_requires?)?\s*=\s*(?:\{|dict\()(.*?)(?:\}|\]\s*,?\s*\))", setup_py)
    {
        let entry = pattern(&format!(r#"["']?([A-Za-z][\w.-]*)["']?\s*[:=]\s*{value}"#));
        // The match may have taken the last list's bracket.
        for found in entry.captures_iter(&format!("{extras}]")).take(100) {
            lists.push(List::new(Place::Extra, &found[1], "setup.py", resolve(&found[2])));
        }
    }
    let for_tests = capture(&format!(r"tests_require\s*=\s*{value}"), setup_py).map(resolve);
    let has_extra = lists.iter().any(|it| it.purpose() == Purpose::Testing);
    let for_tests = for_tests.filter(|it| !it.is_empty() && !has_extra);
    lists.extend(for_tests.map(|it| List::new(Place::Inline, "tests", "setup.py", it)));
    lists
}

fn in_files(project: &Project) -> Result<Vec<List>> {
    let globs = [
        "*requirements*.txt",
        "requirements/*.txt",
        "test/requirements.txt",
        "tests/requirements.txt",
    ];
    globs
        .iter()
        .flat_map(|glob| project.matching(glob))
        .map(|file| in_file(project, file))
        .collect()
}

/// A requirements file, with the files that it includes.
fn in_file(project: &Project, name: &str) -> Result<List> {
    let include = pattern(r"^(?:-r|--requirement)[\s=]*(\S+)");
    let (mut pending, mut seen, mut all) = (vec![name.to_owned()], BTreeSet::new(), Vec::new());
    while let Some(file) = pending.pop() {
        let Some(text) = project.text(&file)?.filter(|_| seen.insert(file.clone())) else {
            continue;
        };
        for line in lines(&text) {
            match include.captures(line) {
                Some(found) => pending.push(beside(&file, &found[1])),
                None => all.push(line.to_owned()),
            }
        }
    }
    Ok(List::new(Place::File, name, name, all))
}

/// The path that `relative` means when `file` names it.
fn beside(file: &str, relative: &str) -> String {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for part in relative.split('/') {
        match part {
            "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// What tox installs in every test environment.
struct Tox {
    file: &'static str,
    deps: Vec<String>,
    extras: Vec<String>,
    groups: Vec<String>,
}

impl Tox {
    fn read(manifests: &Manifests) -> Self {
        let tables = [
            ("tox.toml", &manifests.tox_toml),
            ("pyproject.toml", &manifests.pyproject["tool"]["tox"]),
        ];
        let table = tables.iter().find_map(|(file, it)| Some((*file, it.get("env_run_base")?)));
        let setting = |key| match table {
            Some((_, table)) => strings(&table[key]).map(Into::into).collect(),
            None => tox_setting(&manifests.tox_ini, key),
        };
        let names = |key| -> Vec<String> {
            setting(key)
                .iter()
                .flat_map(|line| line.split(','))
                .map(|it| it.trim().into())
                .collect()
        };
        let file = table.map_or("tox.ini", |(file, _)| file);
        Self {
            file,
            deps: setting("deps"),
            extras: names("extras"),
            groups: names("dependency_groups"),
        }
    }

    fn asks_for(&self, list: &List) -> bool {
        match list.place {
            Place::Extra => self.extras.contains(&list.name),
            Place::Group => self.groups.contains(&list.name),
            _ => false,
        }
    }

    fn lists(&self, project: &Project, doubts: &mut Vec<String>) -> Result<Vec<List>> {
        let (mut lists, mut packages) = (Vec::new(), Vec::new());
        let root = pattern(r"\{(?:toxinidir|tox_root)\}(?:/|\{/\})");
        for line in &self.deps {
            let line = root.replace(line, "");
            match line.strip_prefix("-r").map(str::trim) {
                Some(file) if project.has(file) => lists.push(in_file(project, file)?),
                None if !line.starts_with('-') && !line.contains('{') => {
                    packages.push(line.into_owned())
                }
                _ => doubts
                    .push(format!("The set-up leaves out `{line}` of the deps in {}.", self.file)),
            }
        }
        lists.extend(
            (!packages.is_empty()).then(|| List::new(Place::Inline, "deps", self.file, packages)),
        );
        Ok(lists)
    }
}

/// The lines of a setting of `[testenv]`, without those that hold only for some environments.
fn tox_setting(ini: &Ini, key: &str) -> Vec<String> {
    let (reference, condition) = (pattern(r"\{\[([^\]]+)\](\w+)\}"), pattern(r"^[\w!{},. -]+:\s"));
    let mut left = 100;
    let text = ini.get("testenv", key).unwrap_or_default();
    // The count bounds what a file of nothing but references can grow to.
    let text = reference.replace_all(&text, |it: &regex::Captures<'_>| {
        left -= 1;
        ini.get(&it[1], &it[2]).filter(|_| left > 0).unwrap_or_else(|| it[0].to_owned())
    });
    lines(&text).filter(|line| !condition.is_match(line)).map(Into::into).collect()
}
