"""Every process has the listing's configuration, and runs exactly the selected tests."""

import base64
import gzip
import json
import sys

import pytest

from harness import ONLY_FAILURES, Suite

PASS_AND_FAIL = "def test_a(): assert 0\ndef test_b(): pass"


def test_a_nested_ini_file_counts_only_if_the_listing_found_it(suite: Suite) -> None:
    suite.write("pytest.ini", "[pytest]\nxfail_strict = true")
    suite.write("lib/pytest.ini", "")
    suite.write("lib/test_l.py", "import pytest\n@pytest.mark.xfail\ndef test_l(): pass")
    assert suite.batch() == ("FAILED", 1)
    assert suite.run("lib/test_l.py::test_l", listed=False).words() == "FAILED"
    suite.list_args = ["lib"]
    assert suite.listing() == ["lib/test_l.py::test_l"]
    assert suite.batch() == ("PASSED", 0)


def test_conftests_and_their_options_are_those_of_plain_pytest(suite: Suite) -> None:
    suite.write("pytest.ini", "[pytest]\ntestpaths = a b\npythonpath = src\naddopts = -p mine")
    suite.write("src/mine.py", "")
    suite.write("b/conftest.py", "def pytest_addoption(parser): parser.addoption('--db')")
    suite.write("a/test_a.py", "def test_a(pytestconfig): assert pytestconfig.option.db == 'x'")
    suite.write("c/test_c.py", "def test_c(): pass")
    if pytest.version_tuple < (8, 4):
        suite.write("pytest.ini", "[pytest]\naddopts = a b")
    suite.program += ["--db=x"]
    assert suite.batch() == ("PASSED", 0)


def test_names_start_at_the_working_directory_and_the_root_stays(suite: Suite) -> None:
    suite.write("pytest.ini", "")
    suite.write("a/test_a.py", "def test_a(request): assert request.node.nodeid == 'a/test_a.py::test_a'")
    suite.workdir = suite.root / "a"
    assert suite.listing() == ["test_a.py::test_a"]
    assert suite.batch() == ("PASSED", 0)


@pytest.mark.parametrize("listed", [True, False])
def test_only_the_files_of_the_tests_are_imported(suite: Suite, listed: bool) -> None:
    suite.write("case[1]/test_b.py", "def test_b(): pass\ndef test_c(): assert 0")
    suite.write("pkg/__init__.py", "")
    suite.write("pkg/test_p.py", "def test_p(): pass")
    for other in ("case[1]/test_other.py", "pkg/test_other.py", "far/conftest.py"):
        suite.write(other, "import os; os._exit(9)")
    ran = suite.run("pkg/test_p.py::test_p", "case[1]/test_b.py::test_b", listed=listed)
    assert (ran.words(), ran.code) == ("PASSED PASSED", 0)
    assert [text[0] for word, text in ran.marks() if word == "START"] == ["1", "2"]


def test_a_listed_id_that_is_gone_is_no_failure_and_a_mistyped_one_is(suite: Suite) -> None:
    suite.write(
        "test_i.py",
        """
        import uuid, pytest
        @pytest.mark.parametrize("key", [str(uuid.uuid4())])
        def test_key(key): pass
        def test_a(): pass
        """,
    )
    key, plain = suite.listing()
    assert suite.batch() == ("GONE PASSED", 0)
    assert suite.run(key).code == 0
    ran = suite.run(key, "nowhere.py::test_x", plain, listed=False)
    assert (ran.words(), ran.code) == ("FAILED FAILED PASSED", ONLY_FAILURES)
    assert "not found: nowhere.py::test_x" in ran.log
    assert suite.run("nowhere.py::test_x", listed=False).code == 1


def test_a_named_test_need_not_be_one_that_would_be_listed(suite: Suite) -> None:
    suite.write("tests/test_a.py", "def test_a(): pass")
    suite.write("build/check.py", "def test_slow(): pass")
    suite.list_args = ["tests", "-k", "not slow"]
    assert suite.run("build/check.py::test_slow", listed=False).words() == "PASSED"


def test_a_file_that_cannot_be_collected_harms_no_other(suite: Suite) -> None:
    suite.write("test_a.py", "import nothing_such")
    suite.write("test_b.py", "import pytest; pytest.importorskip('nothing_such')")
    suite.write("test_c.py", "def test_c(): pass")
    ran = suite.run("test_a.py::test_a", "test_b.py::test_b", "test_c.py::test_c")
    assert (ran.words(), ran.code) == ("FAILED SKIPPED PASSED", ONLY_FAILURES)
    assert "failed on collect: ModuleNotFoundError" in ran.log
    assert suite.run("test_b.py::test_typo", listed=False).words() == "FAILED"
    listing = suite.run()
    assert listing.code == 2
    assert "LISTED" not in listing.log


def test_groups_are_listed(suite: Suite) -> None:
    suite.write("test_g.py", "import pytest\n@pytest.mark.xdist_group('db')\ndef test_a(): pass\ndef test_b(): pass")
    assert suite.run().tests() == {"test_g.py::test_a": "db", "test_g.py::test_b": None}


@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("", "-p no:terminal"),
        ("", "-x -s -qq --tb=no test_v.py"),
        ("", "-W error -p no:cacheprovider -p no:logging --import-mode=importlib --junitxml=out.xml"),
        ("pytest_pretty", ""),
        ("pytest_sugar", "--force-sugar"),
        ("xdist.plugin", "-n auto --dist loadgroup"),
        ("pytest_rerunfailures", "--reruns 2"),
    ],
)
def test_options_and_plugins_change_no_verdict(suite: Suite, plugin: str, options: str) -> None:
    suite.use(plugin)
    suite.write("pytest.ini", f"[pytest]\naddopts = {options}")
    suite.write("test_v.py", PASS_AND_FAIL)
    words, code = suite.batch()
    assert words == "FAILED PASSED"
    assert code in (1, ONLY_FAILURES)


def test_with_every_plugin_installed_tests_run_in_the_order_asked(suite: Suite) -> None:
    del suite.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    suite.program = [sys.executable, "-m", "coverage", "run", "-m", "pytest"]
    suite.write("pytest.ini", "[pytest]\nfilterwarnings = error::pytest.PytestAssertRewriteWarning")
    suite.write(
        "test_r.py",
        """
        import pytest
        seen = []
        @pytest.mark.parametrize("n", range(9))
        def test_n(n):
            seen.append(n)
            assert seen == list(range(n + 1))
        """,
    )
    ran = suite.run(*sorted(suite.listing()))
    assert (set(ran.words().split()), ran.code) == ({"PASSED"}, 0)
    assert (suite.root / ".coverage").exists()


def test_a_process_delivers_its_coverage_and_judges_no_floor(suite: Suite) -> None:
    suite.use("pytest_cov.plugin")
    suite.write("pytest.ini", "[pytest]\naddopts = --cov=.")
    suite.write(".coveragerc", "[report]\nfail_under = 100")
    suite.write("test_c.py", "def test_a():\n  pass\ndef test_b():\n  pass")
    first, _ = suite.listing()
    assert not (suite.root / ".coverage").exists()
    ran = suite.run(first)
    assert (ran.words(), ran.code) == ("PASSED", 0)
    lines = [it.split(" | ")[1] for it in ran.log.splitlines() if it.startswith("[testjobs -] coverage | ")]
    records = map(json.loads, gzip.decompress(base64.b64decode("".join(lines))).splitlines())
    assert ["lines", str(suite.root / "test_c.py"), "", [1, 2, 3]] in records


def test_a_skip_for_a_missing_prerequisite_differs_from_a_real_skip(suite: Suite) -> None:
    suite.use("pytest_dependency")
    suite.write(
        "test_d.py",
        """
        import pytest
        after = lambda *names: pytest.mark.dependency(depends=names)
        @after()
        def test_first(): pass
        @after("test_first")
        def test_second(): assert 0
        @after("test_second")
        def test_third(): pass
        @after("test_first", "test_typo")
        def test_never(): pass
        @after("test_last")
        def test_early(): pass
        @after()
        def test_last(): pass
        """,
    )
    names = suite.listing()
    assert suite.run(*names).words() == "PASSED FAILED SKIPPED SKIPPED SKIPPED PASSED"
    ran = suite.run(*names[1:-1])
    assert (ran.words(), ran.code) == ("NEEDS NEEDS SKIPPED SKIPPED", 0)


def test_pytest_depends_reports_a_missing_prerequisite_too(suite: Suite) -> None:
    suite.use("pytest_depends")
    suite.write(
        "test_d.py", "import pytest\ndef test_a(): assert 0\n@pytest.mark.depends(on='test_a')\ndef test_b(): pass"
    )
    assert suite.batch()[0] == "FAILED SKIPPED"
    assert suite.run("test_d.py::test_b").words() == "NEEDS"


@pytest.mark.parametrize(
    ("conftest", "is_ordered"),
    [
        ("", False),
        ("def pytest_collection_modifyitems(items): del items[0]", False),
        ("def pytest_collection_modifyitems(items): items.reverse()", True),
        ("def pytest_configure(config): config.pluginmanager.register(object(), 'django')", True),
    ],
)
def test_a_listing_says_whether_a_hook_has_chosen_the_order(suite: Suite, conftest: str, is_ordered: bool) -> None:
    suite.write("conftest.py", conftest)
    # pytest itself reorders these tests, to set the fixture up only twice.
    suite.write(
        "test_a.py",
        """
        import pytest
        @pytest.fixture(scope="module", params=[1, 2])
        def db(): pass
        def test_a(db): pass
        def test_b(db): pass
        """,
    )
    assert ("ORDERED" in dict(suite.run().marks())) == is_ordered


def test_files_with_dependencies_are_groups(suite: Suite) -> None:
    marked = "import pytest\n@pytest.mark.dependency({})\ndef test_a(): pass\ndef test_b(): pass"
    suite.write("test_a.py", marked.format(""))
    suite.write("test_b.py", marked.format(""))
    suite.write("test_c.py", "def test_a(): pass")
    first, second, third, fourth, free = suite.run().tests().values()
    assert first == second != third == fourth != free is None
    suite.write("test_b.py", marked.format("depends=['test_a.py::test_a'], scope='session'"))
    first, _, _, fourth, free = suite.run().tests().values()
    assert first == fourth != free
