import os
import pickle

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grounding import GroundingError
from grounding.io import limits
from grounding.regions.imported.layouts import read_features
from grounding.regions.imported.source import ImportedRegions
from tests.support import command, own_data, read_json, refusal, scene_features, tsv_row

BOXES, FEATURES = np.array([[20.0, 10, 100, 50], [0, 0, 200, 100]]), np.array([[1.0, 2, 3], [4, 5, 6]])
ROW = tsv_row(8251604257, 200, 100, BOXES, FEATURES)


def imported(tmp_path, source, name="8251604257", **options):
    regions = ImportedRegions(str(source), **options).fill(tmp_path / "cache", [name])
    store, keys = regions.store, regions.keys
    return store.regions(keys[name], 200, 100)


def fail(error):
    raise error


def write_tsv(folder, images):
    for shard, columns in enumerate((6, 10, 13)):
        (folder / f"feats.tsv.{shard}").write_text("".join(tsv_row(*one, columns) + "\n" for one in images[shard::3]))


def write_npz(folder, images):
    for name, width, height, boxes, features in images:
        fields = {"x": features, "bbox": boxes, "num_bbox": len(boxes), "image_w": width, "image_h": height}
        np.savez(folder / f"{name}.npz", **fields, info={"left": "unread"})


def write_ban(folder, images, fixed=False):
    join = np.stack if fixed else np.concatenate
    with h5py.File(folder / "train.hdf5", "w") as file:
        file["image_bb"], file["image_features"] = (join([image[part] for image in images]) for part in (3, 4))
        if not fixed:
            ends = np.cumsum([len(image[3]) for image in images])
            file["pos_boxes"] = np.stack([[0, *ends[:-1]], ends], 1)
    (folder / "train_imgid2idx.pkl").write_bytes(pickle.dumps({image[0]: row for row, image in enumerate(images)}, 2))


@pytest.mark.parametrize("write", [write_tsv, write_npz, write_ban, lambda *arguments: write_ban(*arguments, True)])
def test_every_layout_gives_the_same_regions(tmp_path, write):
    (tmp_path / "source").mkdir()
    write(tmp_path / "source", [(8251604257 + n, 200, 100, BOXES, FEATURES + n) for n in range(3)])
    for n in range(3):
        regions = imported(tmp_path, tmp_path / "source/*", str(8251604257 + n))
        torch.testing.assert_close(regions.boxes, torch.tensor([[0.1, 0.1, 0.5, 0.5], [0, 0, 1, 1]]))
        assert regions.features.tolist() == (FEATURES + n).tolist()


@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.sampled_from([6, 10, 13]),
    st.booleans(),
    st.sampled_from(["\n", "\r\n", ""]),
)
def test_tsv_rows_come_back_as_written(tmp_path_factory, count, size, columns, wrapped, ending):
    boxes, features = (np.random.default_rng(count).random((count, n), np.float32) for n in (4, size))
    cells = tsv_row("7.jpg", 500, 375, boxes, features, columns).split("\t")
    path = tmp_path_factory.getbasetemp() / "drawn.tsv"
    path.write_bytes(
        ("\t".join(f"b'{cell}'" if wrapped and len(cell) > 5 else cell for cell in cells) + ending).encode()
    )
    (image,) = read_features(path, fail)
    assert (image.id, image.size) == ("7", (500, 375))
    assert np.array_equal(image.boxes, boxes) and np.array_equal(image.features, features)


@given(st.integers(1, len(ROW) - 1))
def test_a_row_cut_anywhere_is_never_stored(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("cut")
    (folder / "f.tsv").write_text(tsv_row(1, 200, 100, BOXES, FEATURES) + "\n" + ROW[:length])
    with pytest.raises(GroundingError, match=rf"f\.tsv, line 2 \(image {ROW[:length][:10]}\).*skip_damaged"):
        imported(folder, folder / "f.tsv", "1")
    assert len(imported(folder, folder / "f.tsv", "1", skip_damaged=True).boxes) == 2
    with pytest.raises(GroundingError, match=r"1 of 1 images have no features.*8251604257"):
        imported(folder, folder / "f.tsv", skip_damaged=True)


def test_a_row_of_megabytes_and_a_repeated_image(tmp_path):
    rows = [tsv_row(8251604257, 200, 100, np.tile(BOXES, (50, 1)), np.full((100, 4096), value)) for value in (1, 2)]
    (tmp_path / "f.tsv").write_text("\n".join(rows))
    assert torch.equal(imported(tmp_path, tmp_path / "f.tsv").features, torch.ones(100, 4096).half())


def test_a_changed_source_is_imported_again(tmp_path):
    for value in (1, 2):
        (tmp_path / "f.tsv").write_text(tsv_row(8251604257, 200, 100, BOXES, FEATURES * value))
        assert imported(tmp_path, tmp_path / "f.tsv").features[0, 0] == value


def test_too_many_boxes_or_bytes_are_refused(tmp_path):
    (tmp_path / "f.tsv").write_text(tsv_row(1, 200, 100, np.tile(BOXES, (501, 1)), np.ones((1002, 1))))
    with pytest.raises(GroundingError, match="1,002 boxes"):
        imported(tmp_path, tmp_path / "f.tsv")
    os.truncate(tmp_path / "f.tsv", limits.ROW_BYTES + 10)
    with pytest.raises(GroundingError, match="line 1 is too large"):
        imported(tmp_path, tmp_path / "f.tsv")


def test_scan_features_are_explained(tmp_path):
    np.save(tmp_path / "train_ims.npy", np.zeros((2, 36, 4)))
    with pytest.raises(GroundingError, match="no boxes"):
        imported(tmp_path, tmp_path)


def test_a_ban_index_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_ban(tmp_path, [(1, 200, 100, BOXES, FEATURES)])
    (tmp_path / "train_imgid2idx.pkl").write_bytes(pickle.dumps({1: Trap()}))
    with pytest.raises(GroundingError, match="only plain data"):
        imported(tmp_path, tmp_path / "train.hdf5")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("write", [write_tsv, write_npz, write_ban])
def test_the_paper_model_trains_and_evaluates_with_no_images(tmp_path, cache, scenes, write):
    write(tmp_path, list(scene_features(scenes)))
    regions = ["regions=imported", f"regions.source={tmp_path}", "data.images=/nowhere", "model=paper"]
    command("train", *own_data(cache, "flickr30k", scenes, *regions), f"output_dir={tmp_path}/run")
    checkpoint = f"{tmp_path}/run/checkpoints/best.ckpt"
    command("evaluate", f"checkpoint={checkpoint}", f"output_dir={tmp_path}/again")
    results = read_json(tmp_path / "again/metrics.json")["test"]
    assert results == read_json(tmp_path / "run/metrics.json")["test"]
    assert results["merged"]["ceiling"]["all"] == 1
    image = scenes / "flickr30k-images/val-0.jpg"
    assert "imported features" in refusal("predict", image, "[a circle]", "--checkpoint", checkpoint)


def test_boxes_in_the_wrong_frame_draw_a_warning(tmp_path, cache, scenes):
    write_tsv(tmp_path, [(name, w, h, boxes / w, features) for name, w, h, boxes, features in scene_features(scenes)])
    output = command("prepare", *own_data(cache, "flickr30k", scenes, "regions=imported", f"regions.source={tmp_path}"))
    assert "proposal ceiling 0.00%" in output and "implausibly low" in output


def test_a_deleted_entry_is_imported_again(tmp_path):
    (tmp_path / "f.tsv").write_text(ROW)
    imported(tmp_path, tmp_path / "f.tsv")
    next(tmp_path.rglob("*.safetensors")).unlink()
    assert len(imported(tmp_path, tmp_path / "f.tsv").boxes) == 2


@pytest.mark.parametrize("layout", ["MMF", "VinVL", "VOLTA"])
def test_a_layout_that_is_not_read_is_named_with_the_way_to_convert_it(tmp_path, layout):
    (source := tmp_path / "source").mkdir()
    if layout == "MMF":
        np.save(source / "1.npy", np.zeros((2, 4)))
        np.save(source / "1_info.npy", np.array({"bbox": np.zeros((2, 4))}))
    elif layout == "VinVL":
        (source / "predictions.tsv").write_text('1\t{"objects": [{"rect": [0, 0, 5, 5], "feature": "AAAA"}]}\n')
    else:
        with h5py.File(source / "features.h5", "w") as file:
            file["1/features"], file["1/boxes"], file["1/img_w"] = np.zeros((2, 4)), np.zeros((2, 4)), 5
    with pytest.raises(GroundingError, match=f"layout of {layout}.*numpy.savez"):
        ImportedRegions(str(source), skip_damaged=True).fill(tmp_path / "cache", ["1"])
