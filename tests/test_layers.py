import ast
import subprocess
import sys
from pathlib import Path

import pytest

import skposs

ROOT = Path(skposs.__file__).parent
# A part may import only from earlier lines.
LAYERS = [
    {"_typing", "_extras"},
    {"_saving"},
    {"_data", "_posteriors", "datasets"},
    {"_mixture", "_pipeline"},
    {"_base", "_calibration", "_search"},
    {"distributions"},
    {"_alarms", "_classes"},
    {"_regression"},
    {"_possibilistic", "_projected", "metrics"},
    {"plot"},
    {"__init__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
SOURCES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.py"))


def imports(source):
    for node in ast.walk(ast.parse((ROOT / source).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("source", SOURCES)
def test_imports_point_down(source):
    part = source.split("/")[0].removesuffix(".py")
    used = {name.split(".")[1] for name in imports(source) if name.startswith("skposs.")}
    assert [other for other in used - {part} if LEVELS[other] >= LEVELS[part]] == []


def test_one_module_knows_dask_and_one_the_private_scikit_learn():
    def importers(matches):
        return [source for source in SOURCES if any(map(matches, imports(source)))]

    assert importers(lambda name: name.startswith("dask")) == ["_data/dask_rows.py"]
    assert importers(lambda name: name.startswith("sklearn") and "._" in name) == ["_base.py"]


def test_import_loads_no_extra():
    extras = "{'matplotlib', 'dask', 'tqdm', 'polars'}"
    program = f"import sys, skposs; sys.exit(bool({extras} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)
