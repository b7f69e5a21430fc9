//! The files that describe a Python project.

use anyhow::Result;
use configparser::ini::Ini;
use serde_json::Value;

use crate::init::project::{Project, lines};

/// Each manifest, which is empty if the project lacks it.
pub struct Manifests {
    pub pyproject: Value,
    /// This file is a program, so only its literal text counts.
    pub setup_py: String,
    pub setup_cfg: Ini,
    pub tox_ini: Ini,
    pub tox_toml: Value,
    pytest_ini: Ini,
}

impl Manifests {
    pub fn read(project: &Project) -> Result<Self> {
        let setup_py = project.text("setup.py")?.unwrap_or_default();
        Ok(Self {
            pyproject: project.toml("pyproject.toml")?,
            setup_py: lines(&setup_py).collect::<Vec<_>>().join("\n"),
            setup_cfg: project.ini("setup.cfg")?,
            tox_ini: project.ini("tox.ini")?,
            tox_toml: project.toml("tox.toml")?,
            pytest_ini: project.ini("pytest.ini")?,
        })
    }

    /// Whether pip can install the project. An application's manifests may hold only tools' settings.
    pub fn is_package(&self) -> bool {
        let has_build_system = self.pyproject["build-system"].is_object();
        let is_described = self.pyproject["project"].is_object()
            && self.pyproject["tool"]["uv"]["package"] != false;
        has_build_system || is_described || !self.setup_py.is_empty()
    }

    /// The file with pytest's settings, and whether those say how test files are named.
    pub fn pytest_settings(&self) -> Option<(&'static str, bool)> {
        let in_ini = |file, ini: &Ini, section: &str| {
            let settings = ini.get_map_ref().get(section)?;
            Some((file, settings.contains_key("python_files")))
        };
        let table = &self.pyproject["tool"]["pytest"];
        let names_files =
            [table, &table["ini_options"]].iter().any(|it| it.get("python_files").is_some());
        in_ini("pytest.ini", &self.pytest_ini, "pytest")
            .or(table.is_object().then_some(("pyproject.toml", names_files)))
            .or_else(|| in_ini("tox.ini", &self.tox_ini, "pytest"))
            .or_else(|| in_ini("setup.cfg", &self.setup_cfg, "tool:pytest"))
    }
}
