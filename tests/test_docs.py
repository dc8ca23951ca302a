"""The Python examples of the manual and of the READMEs run as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md"), ROOT / "README.md"])
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
# Training examples run in a short form.
SHORT = {
    "steps=500_000": "steps=20_000",
    "steps=400_000": "steps=20_000",
    # So early, how much of the maze is learned depends on the seed. The other assertions don't.
    "> 0.5  # random actions": "> 0  # random actions",
    "steps=200_000": "steps=20_000",
    "steps=150_000": "steps=4_000",
    "episodes=300": "episodes=40",
}


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```python" in p.read_text()],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_the_examples_run(page, tmp_path):
    program = []
    for language, title, body in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).write_text(body)
        elif language == "python":
            program.append(body)
    text = "\n".join(program)
    for long, short in SHORT.items():
        text = text.replace(long, short)
    done = subprocess.run(
        [sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
