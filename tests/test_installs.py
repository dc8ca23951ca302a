"""What installing does, with no network. scripts/check_installs.py installs for real."""

import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
COMMANDS = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[
    1
].splitlines()
needs_debian = pytest.mark.skipif(
    not (
        any(Path("/usr/lib").glob("python3*/EXTERNALLY-MANAGED")) and Path("/usr/bin/pip").exists()
    ),
    reason="no system Python with pip that is externally managed",
)
ECHOING_UV = {
    "uv-1.data/scripts/uv": '#!/bin/sh\necho "uv $*"\n',
    "uv-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: uv\nVersion: 1\n",
    "uv-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "uv-1.dist-info/RECORD": "",
}


@pytest.fixture
def last_call(tmp_path):
    """Runs a line in a clone, with the system's Python and a uv that only echoes its arguments."""
    clone, home = tmp_path / "clone", tmp_path / "home"
    shutil.copytree(ROOT / ".ci", clone / ".ci")
    home.mkdir()
    (tmp_path / "python").symlink_to("/usr/bin/python3")
    with zipfile.ZipFile(tmp_path / "uv-1-py3-none-any.whl", "w") as wheel:
        for name, text in ECHOING_UV.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100755 << 16
            wheel.writestr(member, text)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": home, "PIP_CONFIG_FILE": "/dev/null"}
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path}

    def run(line):
        done = subprocess.run(line, shell=True, cwd=clone, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert {path.name for path in home.iterdir()} <= {".cache"}
        return done.stdout.splitlines()[-1]

    return run


@needs_debian
def test_the_readmes_commands_run_on_an_externally_managed_python(last_call):
    train, test = map(last_call, COMMANDS)
    assert train == "uv run --no-dev appo-train lunar-lander"
    assert test == "uv run pytest -n 2"


@needs_debian
def test_ci_runs_there_too_and_ends_with_the_readmes_tests(last_call):
    assert COMMANDS[1].endswith(last_call("bash .ci/run"))


@pytest.mark.skipif(not (ROOT / "uv.lock").exists(), reason="uv did not make this environment")
def test_no_python_is_given_a_beta_of_numba():
    locked = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    versions = [Version(package["version"]) for package in locked if package["name"] == "numba"]
    assert versions and not any(version.is_prerelease for version in versions)


@pytest.mark.parametrize(
    ("system", "machine", "python", "has_wheel"),
    [
        ("linux", "x86_64", "3.13", True),
        ("darwin", "arm64", "3.11", True),
        ("win32", "AMD64", "3.12", True),
        ("linux", "x86_64", "3.14", False),
        ("linux", "aarch64", "3.12", False),
        ("linux", "ppc64le", "3.12", False),
        ("win32", "ARM64", "3.12", False),
    ],
)
def test_box2d_is_asked_for_only_where_it_has_a_wheel(system, machine, python, has_wheel):
    project = tomllib.loads((ROOT / "packages/appo/pyproject.toml").read_text())["project"]
    (box2d,) = (n for n in map(Requirement, project["dependencies"]) if "box2d" in n.extras)
    where = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    assert box2d.marker.evaluate(where) == has_wheel
