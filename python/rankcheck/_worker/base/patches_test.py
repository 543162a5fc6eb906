import glob
import os
import pickle
import shutil

import pytest
import torch

from rankcheck._worker.base import patches, table

pytestmark = pytest.mark.forked


def test_this_torch_has_every_target():
    assert table.missing() == []


def test_the_table_names_a_target_that_is_gone():
    del torch.utils.data.dataloader._BaseDataLoaderIter._next_index
    assert table.missing() == [f"{table.LOADER_ITERATOR}._next_index"]


def test_a_target_needs_a_row():
    with pytest.raises(KeyError):
        patches.put("os", {"getuid": int})


def test_a_missing_target_loses_its_own_topic():
    del shutil.rmtree
    patches.observe("shutil.rmtree", print)
    assert list(patches.lost) == [table.FILES] and "shutil.rmtree" in patches.lost[table.FILES]


def test_a_target_of_other_versions_is_not_missed():
    table._ROWS["torch.later", "name"] = table.Row("torch.later", "name", table.RUN, since=(99, 0))
    patches.put("torch.later", {"name": 1})
    assert patches.lost == {}


@pytest.mark.parametrize("raises_first", [False, True])
def test_an_observer_that_raises_changes_nothing_but_its_topic(tmp_path, raises_first):
    def observer(call, *_):
        if not raises_first:
            call()
        raise KeyError("oops")

    patches.observe("os.mkdir", observer)
    assert os.mkdir(tmp_path / "once") is None
    with pytest.raises(FileExistsError):
        os.mkdir(tmp_path / "once")
    assert "os.mkdir raised KeyError: 'oops'" in patches.lost[table.FILES]


def test_an_observer_can_neither_change_a_result_nor_hide_an_error(tmp_path):
    def observer(call, path):
        try:
            call()
        except OSError:
            return "hidden"
        return "changed"

    patches.observe("os.listdir", observer)
    assert os.listdir(tmp_path) == []
    with pytest.raises(FileNotFoundError):
        os.listdir(tmp_path / "absent")
    with pytest.raises(TypeError, match="listdir"):
        os.listdir(1, 2)
    assert patches.lost == {}


def test_a_built_in_stays_like_one():
    patches.observe("os.stat", lambda *_, **__: None)
    holder = type("Holder", (), {"stat": os.stat})()
    assert holder.stat("/") == patches.real("os.stat")("/")
    assert pickle.loads(pickle.dumps(os.stat)) is os.stat


def test_an_original_that_is_put_back_is_noticed():
    original = glob.glob
    patches.observe("glob.glob", lambda *_: None)
    patches.audit()
    assert patches.lost == {}
    glob.glob = original
    patches.audit()
    assert "glob.glob" in patches.lost[table.FILES]
