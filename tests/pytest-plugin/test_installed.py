"""Tests for an image that has an installed copy of the project, as `pip install .` leaves one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import SOURCE, Suite

MANIFEST = '[project]\nname = "Shop-Kit"\nversion = "1"\ndependencies = [{}]\n'


@pytest.fixture
def site(suite: Suite, tmp_path: Path) -> Path:
    """A project in the src layout, and the folder in which a copy of it is installed."""
    suite.write("pyproject.toml", MANIFEST.format(""))
    suite.write("src/shop/__init__.py", "")
    suite.write("src/shop/price.py", "PRICE = 1")
    suite.write("src/tax.py", "")
    suite.write(
        "test_shop.py",
        """
        import subprocess, sys
        def test_here():
            import tax, shop.price
            assert shop.price.PRICE == 1
        def test_child():
            subprocess.run([sys.executable, "-c", "import shop.price as it; assert it.PRICE == 1"], check=True)
        """,
    )
    site = tmp_path / "site-packages"
    shutil.copytree(suite.root / "src", site)
    (site / "shop/_version.py").write_text("")
    info = site / "shop_kit-1.dist-info"
    info.mkdir()
    (info / "RECORD").write_text("shop/__init__.py,,\nshop/price.py,,\nshop/_version.py,,\ntax.py,,\n")
    suite.env.update(PYTHONPATH=str(site), TESTJOBS_PROJECTS=str(suite.root), PYTHONDONTWRITEBYTECODE="1")
    return site


def as_script(suite: Suite) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(SOURCE / "plugin/testjobs_installed.py")]
    return subprocess.run(command, cwd=suite.root, env=suite.env, capture_output=True, text=True, check=False)


def test_an_equal_copy_is_used(suite: Suite, site: Path) -> None:
    assert suite.batch() == ("PASSED PASSED", 0)
    assert as_script(suite).stdout == ""


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_changed_or_deleted_module_is_taken_from_the_source(suite: Suite, site: Path, is_deleted: bool) -> None:
    suite.write("src/shop/price.py", "PRICE = 2")
    if is_deleted:
        os.remove(suite.root / "src/shop/price.py")
    assert suite.batch()[0] == "FAILED FAILED"
    assert as_script(suite).stdout == f"{suite.root}/src:{site}"


def assert_refused(suite: Suite, why: str) -> None:
    ran = suite.run()
    assert ran.code == 78
    assert ran.log.startswith("--source cannot be tested: ") and why in ran.log and "--setup" in ran.log


def test_a_deleted_top_level_module_stops_the_run(suite: Suite, site: Path) -> None:
    os.remove(suite.root / "src/tax.py")
    assert_refused(suite, "the source has no module tax")


def test_a_changed_package_with_compiled_modules_stops_the_run(suite: Suite, site: Path) -> None:
    (site / "shop/fast.cpython-311-x86_64-linux-gnu.so").write_text("")
    assert as_script(suite).returncode == 0
    suite.write("src/shop/price.py", "PRICE = 2")
    assert_refused(suite, "shop/price.py, which differs from the source")


@pytest.mark.parametrize("new", ["absent", "pytest<2"])
def test_a_new_dependency_that_the_image_lacks_stops_the_run(suite: Suite, site: Path, new: str) -> None:
    suite.write("pyproject.toml", MANIFEST.format('"pytest>2", "absent; python_version < \'3\'"'))
    assert as_script(suite).returncode == 0
    suite.write("pyproject.toml", MANIFEST.format(f'"{new}"'))
    assert_refused(suite, f"now needs {new}")
