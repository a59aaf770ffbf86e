import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tinygrad_mlp.playground import export
from tinygrad_mlp.playground.export import DOWNLOADS, export_site


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("target", [".", "index.html"])
def test_nothing_of_the_users_is_touched(tmp_path, target):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FileExistsError, match="new or empty folder"):
        export_site(tmp_path / target)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_a_file_is_no_runtime_folder(tmp_path):
    with pytest.raises(NotADirectoryError, match="takes a folder"):
        export_site(tmp_path / "site", Path(__file__))


def test_without_npm_it_says_so_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FileNotFoundError, match="needs npm"):
        export_site(tmp_path / "site", tmp_path / "runtime")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_download_is_reported_and_leaves_no_half(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(export, "DOWNLOADS", [replace(DOWNLOADS[-1], pin="latex2mathml==0")])
    with pytest.raises(OSError, match=r"(?s)Could not fetch latex2mathml.*No matching"):
        export_site(tmp_path / "site", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_runtime_folder_is_reused_with_no_download(exported, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    export_site(tmp_path, exported / "runtime", report=pytest.fail)
    assert contents(tmp_path).keys() == contents(exported / "www/course/week 3").keys()


@pytest.mark.parametrize("download", DOWNLOADS[1:3], ids=["npm", "pip"])
def test_a_damaged_download_is_named(exported, tmp_path, download):
    file = shutil.copytree(exported / "runtime", tmp_path / "runtime") / download.file
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(ValueError, match=f"{download.file} is damaged"):
        export_site(tmp_path / "site", tmp_path / "runtime")
    assert not (tmp_path / "site").exists()
