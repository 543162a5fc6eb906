"""Each recipe passes in its sound form, and fails in its faulty one."""

import importlib
from pathlib import Path

import pytest
import rankcheck

FOLDER = Path(__file__).with_name("given")
QUICK = rankcheck.settings(cases=15, max_world=3, seed=1)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_recipe(name, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("rankcheck._given.fixtures", str(tmp_path))
    recipe = importlib.import_module(name)
    QUICK(getattr(recipe, f"test_{name}"))()
    broken = "completes" if name == "resume" else "same-as-one-process"
    with pytest.raises(AssertionError, match=f"FAIL  {broken}"):
        QUICK(getattr(recipe, f"faulty_{name}"))()
