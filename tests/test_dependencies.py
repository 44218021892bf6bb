"""What is imported is declared, and not merely installed along with something else."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
OURS = {"app", "assets", "benchmarks", "medvqa", "tests", "train"}
PROVIDED_BY_A_SPACE = {"spaces"}


def declared(extras):
    optional = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    lines = (ROOT / "requirements.txt").read_text().splitlines() + [line for name in extras for line in optional[name]]
    return {canonicalize_name(Requirement(line).name) for line in lines}


def imported(pattern):
    for path in ROOT.glob(pattern):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("patterns", "extras"),
    [
        (["app.py", "medvqa/**/*.py"], []),
        (["train/**/*.py"], ["train"]),
        (["assets/*.py", "benchmarks/*.py", "tests/**/*.py"], ["train", "dev"]),
    ],
)
def test_each_imported_package_is_declared(patterns, extras):
    modules = {module for pattern in patterns for module in imported(pattern)}
    modules -= OURS | PROVIDED_BY_A_SPACE | sys.stdlib_module_names
    providers, names = packages_distributions(), declared(extras)
    installed = modules & providers.keys()  # a marker may leave a declared one out on this Python
    assert "torch" in installed
    assert [module for module in sorted(installed) if not names & set(map(canonicalize_name, providers[module]))] == []
