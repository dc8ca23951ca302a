"""Install the packages as a stranger would, outside the checkout, and run each one's main job.

    python scripts/check_installs.py [--sources wheel git] [--installers pip uv]
    python scripts/check_installs.py --sources wheel --installers uv --oldest --python python3.11

It needs `uv` and `git`. The git source is the last commit. Each source and installer gets an empty
environment. Each package goes in with only its own dependencies present, and with namesakes of our
packages on offer, as a registry might have them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("twtl", "appo", "soccer_predictor")
"""Each needs those before it."""
PROJECTS = {
    name: tomllib.loads((ROOT / "packages" / name / "pyproject.toml").read_text())["project"]
    for name in PACKAGES
}
PLATFORMS = {"aarch64-manylinux_2_28": False, "aarch64-apple-darwin": True, "windows": True}
"""Other systems, and whether the landers' Box2D is installed there."""
UV = os.environ.get("UV", "uv")
"""`uv run` sets the variable."""

# Each job is a program for the new environment, in which `command` runs one of its commands.
PRELUDE = """
import json, subprocess, sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

def command(name, *arguments):
    line = [Path(sys.executable).with_name(name), *arguments]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout

for name in sys.argv[1:]:
    assert distribution(name).read_text("direct_url.json"), f"{name} is a namesake"
"""
JOBS = {
    "twtl": """
assert not find_spec("torch")
Path("log.csv").write_text("x\\n0\\n1\\n2\\n0\\n")
report = json.loads(command("twtl", "check", "[H^1 x > 0.5]^[0,3]", "log.csv", "--json"))
assert report["robustness"] == 0.5, report
""",
    "appo": """
assert not find_spec("envpool") and not find_spec("soccer_predictor")
import appo

for task in ["pendulum", "inverted-pendulum"] + ["lunar-lander"] * bool(find_spec("Box2D")):
    run = appo.train(task, steps=4096, evaluation_episodes=4, quiet=True)
    assert run.summary["steps"] == 4096 and (run.folder / "plot.png").exists()
command("appo-train", "pendulum", "--steps=60000", "--out=solved", "--quiet")
assert json.loads(command("appo-evaluate", "solved", "--json"))["success_rate"] > 0.5
""",
    "soccer_predictor": """
import appo, soccer_predictor as soccer

assert "soccer-academy" in appo.built_in_tasks()
games = soccer.record("academy", "games", 600, limit=100, quiet=True)
soccer.fit(games, epochs=1, quiet=True).save("model.safetensors")
assert json.loads(command("soccer", "score", "model.safetensors", "games", "--json"))["frames"]
command("soccer", "draw", "games/game-00000.safetensors", "--out=game.png")
assert Path("game.png").stat().st_size
""",
}


def run(*line, cwd=None):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "VIRTUAL_ENV"))}
    done = subprocess.run(line, cwd=cwd, env=kept, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, line))}\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def build_wheels(folder):
    """Through source distributions, and with all that a registry's user would need."""
    wheels = {}
    for name in PACKAGES:
        run(UV, "build", "--out-dir", folder, ROOT / "packages" / name)
        (wheels[name],) = folder.glob(f"{name}-*.whl")
        source, info = ROOT / "packages" / name / "src", f"{name}-{PROJECTS[name]['version']}"
        wanted = {f"{name}/py.typed", f"{info}.dist-info/licenses/LICENSE"}
        for pattern in ("*.py", "*.pyi", "*.toml"):
            wanted |= {path.relative_to(source).as_posix() for path in source.rglob(pattern)}
        with zipfile.ZipFile(wheels[name]) as wheel:
            assert not (lacking := wanted - set(wheel.namelist())), f"{name} lacks {lacking}"
            metadata = wheel.read(f"{info}.dist-info/METADATA").decode()
        for key in ("Summary", "License-Expression", "Requires-Python", "Keywords", "Classifier"):
            assert f"\n{key}: " in metadata, f"{name}'s metadata lacks {key}"
    return wheels


def write_decoy(folder, name, version):
    folder.mkdir(exist_ok=True)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)


def lowest_versions():
    """Constraints that hold each dependency at its declared lower bound."""
    needs = [need for project in PROJECTS.values() for need in project["dependencies"]]
    for project in PROJECTS.values():
        needs += [
            need for extra in project.get("optional-dependencies", {}).values() for need in extra
        ]
    bounds = (need.split(">=") for need in needs if ">=" in need)
    return "\n".join(f"{name.partition('[')[0]}=={version}" for name, version in bounds)


def check_platform(top, wheels, platform):
    """On a system that can't be tried here, every dependency has a wheel."""
    (top / "ours.txt").write_text("\n".join(wheel.as_uri() for wheel in wheels.values()))
    resolve = UV, "pip", "compile", "--only-binary=:all:", "--no-python-downloads"
    for python in ("3.11", "3.13"):
        target = f"--python-platform={platform}", f"--python-version={python}"
        found = run(*resolve, *target, top / "ours.txt", cwd=top)
        assert ("\nbox2d==" in found) == PLATFORMS[platform], f"Box2D on {platform}, {python}"
    print(f"All three resolve for {platform}")


def check(top, wheels, source, installer, options):
    folder = top / f"{source}-{installer}"
    python = folder / "env" / "bin" / "python"
    # Debian's Python can't put pip into an environment by itself.
    run(UV, "venv", "--python", options.python, *["--seed"] * (installer == "pip"), folder / "env")

    def pip(action, *arguments):
        if installer == "uv":
            run(UV, "pip", action, "--python", python, *arguments, cwd=folder)
        else:
            quick = {"install": "--no-compile", "uninstall": "--yes"}[action]
            run(python, "-m", "pip", action, quick, *arguments, cwd=folder)

    def place(name):
        return (
            wheels[name]
            if source == "wheel"
            else (f"{name} @ git+{ROOT.as_uri()}#subdirectory=packages/{name}")
        )

    offers = ["--find-links", top / "higher", "--find-links", top / "same"]
    bounds = ["--constraint", top / "oldest.txt"] * options.oldest
    for count, name in enumerate(PACKAGES, 1):
        started, ours = time.perf_counter(), PACKAGES[:count]
        pip("install", *offers, *bounds, *map(place, ours))
        run(python, "-c", PRELUDE + JOBS[name], *ours, cwd=folder)
        pip("uninstall", *ours)
        print(f"{name} from {source} by {installer}: {time.perf_counter() - started:.0f} s")
    if source == "wheel":
        try:
            pip("install", "--no-index", "--find-links", top / "higher", wheels["appo"])
        except RuntimeError as error:
            assert "twtl" in str(error).partition("\n")[2], error
        else:
            raise AssertionError("appo, installed alone, took a namesake for twtl")
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", choices=("wheel", "git"), default=("wheel", "git"))
    parser.add_argument("--installers", nargs="+", choices=("pip", "uv"), default=("pip", "uv"))
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--oldest", action="store_true", help="use the declared lower bounds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as pool:
        top = Path(name)
        wheels = build_wheels(top / "wheels")
        for platform in PLATFORMS:
            check_platform(top, wheels, platform)
        (top / "oldest.txt").write_text(lowest_versions())
        for package, project in PROJECTS.items():
            write_decoy(top / "higher", package, "99.0")
            write_decoy(top / "same", package, project["version"])
        cases = product(options.sources, options.installers)
        list(pool.map(lambda case: check(top, wheels, *case, options), cases))


if __name__ == "__main__":
    main()
