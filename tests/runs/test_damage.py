"""What can be made again is made again, and the rest is refused."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from grounding.runs.folder import RunFolder
from tests.support import TINY, command, own_data, read_json, refusal, scene_features, tsv_row


def zero_the_middle(path):
    content = path.read_bytes()
    start, size = len(content) // 2, min(len(content) // 4, 65536)
    path.write_bytes(content[:start] + bytes(size) + content[start + size :])


@pytest.mark.parametrize("name", ["best.ckpt", "model.safetensors"])
def test_a_damaged_checkpoint_is_refused_by_name(run, tmp_path, name):
    command("export", shutil.copy(run / "checkpoints/best.ckpt", tmp_path), tmp_path / "model.safetensors")
    zero_the_middle(tmp_path / name)
    assert f"{tmp_path / name} is damaged" in refusal("evaluate", f"checkpoint={tmp_path / name}")


def test_a_cache_is_mended_whatever_is_damaged_or_gone(run, tmp_path):
    cache, again = tmp_path / "cache", [*TINY, "trainer.max_epochs=3", f"cache_dir={tmp_path}/cache"]
    command("prepare", *again)
    whole = {path: path.read_bytes() for path in cache.rglob("*") if path.suffix in (".safetensors", ".xml")}
    for kind in ("regions", "text"):
        first, second, *_ = cache.glob(f"{kind}/*/*.safetensors")
        zero_the_middle(first)
        os.truncate(second, 100)
    for derived in [*cache.rglob("*.json"), *cache.glob("scenes/*/train.txt")]:
        os.truncate(derived, 20)
    shutil.rmtree(next(cache.glob("scenes/*/Annotations")))
    assert command("train", *again, f"output_dir={tmp_path}/run").count("is damaged or gone") == 4
    assert read_json(tmp_path / "run/test_predictions.json") == read_json(run / "test_predictions.json")
    assert {path: path.read_bytes() for path in whole} == whole


def test_a_damaged_imported_entry_is_imported_again(scenes, tmp_path):
    (tmp_path / "f.tsv").write_text("\n".join(tsv_row(*image) for image in scene_features(scenes)))
    arguments = own_data(
        tmp_path / "cache", "flickr30k", scenes, "regions=imported", f"regions.source={tmp_path}/f.tsv"
    )
    command("prepare", *arguments)
    entry = next(tmp_path.glob("cache/regions/*/*.safetensors"))
    whole = entry.read_bytes()
    zero_the_middle(entry)
    command("prepare", *arguments)
    assert entry.read_bytes() == whole


def test_strays_and_a_cut_line_among_the_logs_are_ignored(run, tmp_path):
    folder = RunFolder(shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb")))
    shutil.copytree(folder.path / "logs/version_0", folder.path / "logs/version_0 copy")
    with (folder.path / "logs/version_0/metrics.csv").open("a") as log:
        log.write("1e-")
    assert folder.read_curves() == RunFolder(run).read_curves()
    assert "Epoch 4" in command("train", f"resume={folder.path}", "trainer.max_epochs=4", "logger.mode=disabled")


def test_a_read_only_cache_serves_ones_own_copy_of_the_data(run, cache, scenes, tmp_path, monkeypatch):
    root, open_file = shutil.copytree(scenes, tmp_path / "data"), Path.open

    def open_unless_writing_the_cache(path, mode="r", *more, **options):
        if "w" in mode and path.is_relative_to(cache):
            raise OSError(errno.EROFS, "Read-only file system")
        return open_file(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", open_unless_writing_the_cache)
    own = ["data=flickr30k", f"data.root={root}", f"output_dir={tmp_path}/out"]
    command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", *own)
    assert read_json(tmp_path / "out/metrics.json")["test"] == read_json(run / "metrics.json")["test"]


def test_the_cache_command_lists_and_removes_only_what_is_picked(tmp_path):
    command("prepare", *TINY, f"cache_dir={tmp_path}")
    (tmp_path / "text/my notes").mkdir()
    listing = command("cache", "--cache-dir", tmp_path)
    (store,) = (line.split()[0] for line in listing.splitlines() if "kind=shapes" in line)
    assert "nothing was removed" in refusal("cache", "--cache-dir", tmp_path, "--remove", "text", "regions/..")
    assert command("cache", "--cache-dir", tmp_path) == listing
    command("cache", "--cache-dir", tmp_path, "--remove", "text", store)
    assert [path.name for kind in ("text", "regions") for path in (tmp_path / kind).iterdir()] == ["my notes"]
    assert any((tmp_path / "scenes").iterdir())
