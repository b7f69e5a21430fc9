use super::{Files, Suite, doubts, error, plan, project};

const PACKAGE: (&str, &str) = ("setup.py", "setup()");

fn suite(files: Files<'_>) -> Suite {
    super::suite(&[files, &[("tests/test_a.py", "")]].concat())
}

/// The steps after the environment has been made.
fn installs(files: Files<'_>) -> String {
    suite(files).setup.value[2..].join(" && ")
}

#[test]
fn the_version_is_the_pinned_one_or_the_best_in_the_range() {
    for (file, text, tag) in [
        (".python-version", "# why\n3.11.4\n3.10", "3.11.4"),
        (".tool-versions", "python 3.10.2 3.9", "3.10.2"),
        ("pyproject.toml", "project.requires-python = '>=3.8'", "3.13"),
        ("pyproject.toml", "project.requires-python = '>=3.8, <3.12'", "3.11"),
        ("pyproject.toml", "project.requires-python = '==3.12.4'", "3.12.4"),
        ("pyproject.toml", "project.requires-python = '>=3.16'", "3.16"),
        ("pyproject.toml", "tool.poetry.dependencies.python = '~2.7 || ^3.6'", "3.13"),
        ("pyproject.toml", "tool.poetry.dependencies.python = '3.10.*'", "3.10"),
        ("setup.cfg", "[options]\npython_requires = >=3.6.*, <3.10", "3.9"),
        ("setup.py", "setup(python_requires='~=3.9.1')", "3.9"),
    ] {
        assert_eq!(suite(&[PACKAGE, (file, text)]).image.value, format!("python:{tag}"), "{text}");
    }
    assert!(doubts(&suite(&[PACKAGE, (".python-version", "pypy3.10")])).contains("no stock image"));
    let message =
        error(&[("pyproject.toml", "project.requires-python = 'new'"), ("test_a.py", "")]);
    assert!(message.starts_with("pyproject.toml asks for Python new"), "{message}");
}

#[test]
fn pip_installs_the_lists_that_are_for_tests() {
    for (file, text, expected) in [
        (
            "pyproject.toml",
            "[project.optional-dependencies]\ndev = ['pytest']\ntests = ['pytest']\ndocs = ['x']",
            "pip install -e '.[tests]'",
        ),
        (
            "pyproject.toml",
            "[project.optional-dependencies]\ndev = ['pytest-cov']\nall = ['pytest']",
            "pip install -e '.[dev]'",
        ),
        (
            "pyproject.toml",
            "[dependency-groups]\ntest = [{include-group = 'a'}]\na = ['pytest', {include-group = 'test'}]",
            "pip install 'pip>=25.1' && pip install -e . --group test",
        ),
        (
            "pyproject.toml",
            "tool.hatch.envs.default.dependencies = ['pytest>=8']",
            "pip install -e . 'pytest>=8'",
        ),
        (
            "setup.cfg",
            "[options.extras_require]\ntesting =\n  mock\n  pytest",
            "pip install -e '.[testing]'",
        ),
        (
            "setup.py",
            "T = ['a[b]', 'pytest']\nsetup(extras_require={'x': ['y'], 'test': T})",
            "pip install -e '.[test]'",
        ),
        ("setup.py", "setup(extras_require=dict(test=['pytest']))", "pip install -e '.[test]'"),
        ("setup.py", "setup(tests_require=['mock'])", "pip install -e . mock pytest"),
        (
            "requirements/test.txt",
            "pytest==8",
            "pip install -r requirements/test.txt && pip install -e .",
        ),
        ("requirements-docs.txt", "sphinx", "pip install -e . pytest"),
        (
            "tox.ini",
            "[base]\ndeps = mock\n[testenv]\ndeps =\n  {[base]deps}\n  py27: old\n  pytest",
            "pip install -e . mock pytest",
        ),
    ] {
        assert_eq!(installs(&[PACKAGE, (file, text)]), expected, "{text}");
    }
}

#[test]
fn tox_names_extras_and_files() {
    let extras = ("pyproject.toml", "[project.optional-dependencies]\ncli = ['click']");
    let tox = ("tox.ini", "[testenv]\nextras = cli\ndeps = -r{toxinidir}/ci/a.txt");
    let files = [extras, tox, ("ci/a.txt", "-r ../ci/b.txt"), ("ci/b.txt", "-r a.txt\npytest")];
    assert_eq!(installs(&files), "pip install -r ci/a.txt && pip install -e '.[cli]'");
}

#[test]
fn an_application_is_imported_from_the_working_directory() {
    let files = [("requirements.txt", "flask"), ("pyproject.toml", "[tool.black]")];
    assert_eq!(installs(&files), "pip install -r requirements.txt && pip install pytest");
    assert_eq!(suite(&files).command, ["python", "-m", "pytest"]);
}

#[test]
fn pytest_is_added_beside_a_lock_file_that_lacks_it() {
    let with =
        |lock| installs(&[("pyproject.toml", "[project]"), (lock, ""), ("requirements.txt", "a")]);
    assert!(with("uv.lock").ends_with("activate && ~/.tools/bin/uv pip install pytest"));
    assert!(with("poetry.lock").ends_with("--no-interaction && pip install pytest"));
}

#[test]
fn a_version_from_git_is_replaced_by_the_latest_tag() {
    for (file, text, variable) in [
        (
            "pyproject.toml",
            "build-system.requires = ['setuptools_scm[toml]>=8']",
            "SETUPTOOLS_SCM_PRETEND_VERSION",
        ),
        ("pyproject.toml", "tool.pdm.version.source = 'scm'", "PDM_BUILD_SCM_VERSION"),
        ("pyproject.toml", "[tool.poetry-dynamic-versioning]", "POETRY_DYNAMIC_VERSIONING_BYPASS"),
        ("setup.py", "setup(use_scm_version=True)", "SETUPTOOLS_SCM_PRETEND_VERSION"),
    ] {
        let mut project = project(&[(file, text), ("test_a.py", "")]);
        assert_eq!(plan(&project, None).unwrap().env[variable].value, "999.0.0");
        project.latest_tag = Some("v2.10.1".into());
        assert_eq!(plan(&project, None).unwrap().env[variable].value, "2.10.1");
    }
}

#[test]
fn a_test_file_that_pytest_would_not_find_is_listed() {
    assert_eq!(super::suite(&[PACKAGE, ("test.py", "")]).list_args, ["test.py"]);
    assert!(suite(&[PACKAGE, ("test.py", "")]).list_args.is_empty());
}

#[test]
fn a_project_that_depends_on_pytest_still_gets_its_developers_list() {
    let text = "[project]\ndependencies = ['pytest']\noptional-dependencies.dev = ['pytest-mock']";
    assert_eq!(installs(&[("pyproject.toml", text)]), "pip install -e '.[dev]'");
}
