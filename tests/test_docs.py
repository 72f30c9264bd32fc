"""Every code block in the README and docs, and every example, runs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These make an environment or run this suite, which is `.ci/run`'s job, or are timed.
SET_UP = ("make ", "pip ", "python -m benchmarks")
SMALL = {"ocr_2003.py": "--folds 2 --words 40"}


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True, shell=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    assert "warning" not in done.stderr.lower()  # Python prints "UserWarning:", and the commands "warning:"
    return done.stdout


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    """A page's Python blocks are one script. Its shell blocks run afterwards, in the same folder."""
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    run("python page.py", tmp_path)
    commands = [line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(SET_UP)]
    run("\n".join(["set -e", *commands]), tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example(script, tmp_path, request):
    command = f"python {shlex.quote(str(script))} {SMALL.get(script.name, '')}"
    if script.name == "wsj.py":
        command = f"NLTK_DATA={shlex.quote(str(request.getfixturevalue('data_dir')))}/nltk_data {command} --trees 60"
    assert run(command, tmp_path)
