import doctest
import inspect
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import skposs

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def public(owner):
    """Yield everything that `owner` exports, with the members of modules and classes."""
    for name in getattr(owner, "__all__", None) or dir(owner):
        member = getattr(owner, name, None)
        home = getattr(member, "__module__", None) or getattr(member, "__name__", "")
        if not name.startswith("_") and home.startswith("skposs"):
            yield member
            if inspect.ismodule(member) or inspect.isclass(member):
                yield from public(member)


PUBLIC = list(dict.fromkeys(public(skposs)))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, str(page), "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize(
    "member", [each for each in PUBLIC if ">>>" in (each.__doc__ or "")], ids=lambda m: m.__name__
)
def test_docstring_examples(member):
    examples = doctest.DocTestParser().get_doctest(member.__doc__, {}, member.__name__, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0


def test_estimators_document_their_parameters_and_attributes(estimator, groups):
    fitted = [name for name in vars(estimator.fit(*groups())) if not name.startswith("_")]
    documented = re.findall(r"^ *([\w, ]+) : ", inspect.getdoc(estimator), re.MULTILINE)
    assert set(fitted) <= set(", ".join(documented).split(", "))


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    assert "false alarms" in capsys.readouterr().out
