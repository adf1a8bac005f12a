import itertools
import json
import shlex
import shutil

import pytest
import torch
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from grounding.runs.folder import RunFolder
from tests.support import SMALL_BERT, command, own_data, read_json, refusal, script, write_entities


def wandb_records(folder):
    """The records of a run folder's one offline W&B run, which are in LevelDB's log format."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    content, position, pending, records = path.read_bytes(), 7, b"", []
    while position + 7 <= len(content):
        if (left := 32768 - position % 32768) < 7:
            position += left
            continue
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        pending += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            records.append(Record.FromString(pending))
            pending = b""
    return records


def wandb_run(folder):
    return next(record.run for record in wandb_records(folder) if record.HasField("run"))


def test_the_run_folder_and_its_metrics(run, scenes):
    metrics = read_json(run / "metrics.json")
    assert {split: results["phrases"] for split, results in metrics.items()} == {"val": 56, "test": 40}
    for split, results in metrics.items():
        assert all(results[protocol].pop("ceiling")["all"] == 1 for protocol in ("merged", "any"))
        for protocol, file in (("merged", "predictions"), ("any", "any_predictions")):
            arguments = (run / f"{split}_{file}.json", "--root", scenes, "--split", split, "--json")
            assert json.loads(command("score", *arguments))[protocol] == results[protocol]
    curve = RunFolder(run).read_curves()["val/merged_recall@1"]
    assert len(curve) == 3 and metrics["val"]["merged"]["recall@1"]["all"] == pytest.approx(
        max(value for _, value in curve)
    )


def test_wandb_gets_the_config_losses_metrics_table_and_overlays(run):
    assert {"model", "optimizer", "seed"} <= {item.key for item in wandb_run(run).config.update}
    logged = {item.key or item.nested_key[0] for record in wandb_records(run) for item in record.history.item}
    assert {"train/loss_labels", "train/loss_regression", "val/any_recall@10", "best/test/merged_recall@1"} <= logged
    assert {"val/examples", "val/by_type"} <= logged
    overlay = read_json(next(run.glob("wandb/offline-run-*/files/media/metadata/boxes2D/**/*.json")))
    assert overlay["box_data"][0]["box_caption"].startswith("a ")


def wandb_says(*arguments):
    result = script("-m", "wandb", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout or result.stderr


@pytest.mark.slow
def test_a_resumed_offline_run_is_one_history_that_the_printed_command_finds(tiny, tmp_path):
    command("train", *tiny, "logger.mode=offline", "trainer.max_epochs=2", f"output_dir='{tmp_path}/my run'")
    output = command("train", f"resume='{tmp_path}/my run'", "trainer.max_epochs=4")
    _, sync, *parts = shlex.split(output.rpartition("To upload it to W&B: ")[2])
    assert "Would sync 2 run(s)" in wandb_says(sync, "--dry-run", *parts)
    # `wandb leet` is the client's own reader of its files.
    histories = [json.loads(wandb_says("leet", "history", "--keys", "val/loss", part)) for part in parts]
    rows = [row for history in histories for row in history["rows"]]
    assert len({history["run_id"] for history in histories}) == 1 and "resume: true" in wandb_says(
        "leet", "inspect", parts[1]
    )
    assert [row["trainer/global_step"] for row in rows] == [3, 7, 11, 15]
    assert all(earlier["_step"] < later["_step"] for earlier, later in itertools.pairwise(rows))


@pytest.mark.slow
def test_the_chain_is_what_solves_the_scenes(tiny, tmp_path):
    larger = ["data.scenes.train=400", "data.scenes.val=50", "model.width=64", "trainer.max_epochs=8", "test=false"]
    recall = {}
    for experiment in ("sl", "sl_ccrf"):
        command("train", *tiny, *larger, f"experiment={experiment}", f"output_dir={tmp_path / experiment}")
        recall[experiment] = read_json(tmp_path / experiment / "metrics.json")["val"]["merged"]["recall@1"]["all"]
    assert recall["sl_ccrf"] >= max(0.9, recall["sl"] + 0.1)


@pytest.mark.parametrize(
    "variant",
    [
        "experiment=hl",
        "experiment=sl",
        "experiment=hl_ccrf model.context=none",
        "experiment=sl_ccrf model.context=none",
        "experiment=sl_ccrf model.context=m",
        "experiment=sl_ccrf model.context=mlr",
        "experiment=sl_ccrf model.context=mlrg model.decoder=smoothing",
        "experiment=sl_ccrf model.context=m model.regression=false",
    ],
)
def test_the_papers_variants(tiny, tmp_path, variant):
    command("train", "model=paper", *tiny, *variant.split(), "trainer.max_steps=2", f"output_dir={tmp_path}")
    weights = torch.load(tmp_path / "checkpoints/best.ckpt")["state_dict"]
    assert any("transitions" in name for name in weights) == ("ccrf" in variant)
    assert any("offsets" in name for name in weights) == ("regression" not in variant)
    assert RunFolder(tmp_path).read_settings().model.labels == ("hard" if "=hl" in variant else "soft")
    assert read_json(tmp_path / "metrics.json")["test"]["phrases"] == 40


@pytest.mark.parametrize("override", ["trainer.precision=bf16-mixed", "encoder.finetune=true", "protocol=any"])
def test_a_checkpoint_scores_as_its_run_did(tiny, tmp_path, override):
    command("train", *tiny, override, f"output_dir={tmp_path}/run")
    checkpoint = tmp_path / "run/checkpoints/best.ckpt"
    assert any(".bert." in name for name in torch.load(checkpoint)["state_dict"]) == ("finetune" in override)
    command("evaluate", f"checkpoint={checkpoint}", override, "trainer.accelerator=cpu", f"output_dir={tmp_path}/again")
    assert read_json(tmp_path / "again/test_predictions.json") == read_json(tmp_path / "run/test_predictions.json")


def test_gradients_can_be_clipped_under_autocast(tiny, tmp_path):
    command("train", *tiny, "trainer.precision=bf16-mixed", "trainer.gradient_clip_val=1", f"output_dir={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"]["phrases"] == 40


def test_seed_zero_is_honoured_and_another_seed_differs(tiny, run, tmp_path):
    for seed, same in ((0, True), (1, False)):
        command("train", *tiny, "trainer.max_epochs=3", f"seed={seed}", f"output_dir={tmp_path}/{seed}")
        assert (read_json(tmp_path / f"{seed}/val_predictions.json") == read_json(run / "val_predictions.json")) == same


def test_evaluation_needs_only_its_split_and_survives_a_move(run, scenes, tmp_path):
    shutil.copy(run / "checkpoints/best.ckpt", tmp_path)
    keep_out = shutil.ignore_patterns("train*", "val*")
    root = shutil.copytree(scenes, tmp_path / "data", ignore=keep_out)
    elsewhere = ["data=flickr30k", f"data.root={root}", f"cache_dir={tmp_path}/cache", f"output_dir={tmp_path}/out"]
    command("evaluate", f"checkpoint={tmp_path}/best.ckpt", "split=test", *elsewhere)
    assert read_json(tmp_path / "out/metrics.json") == {"test": read_json(run / "metrics.json")["test"]}


def test_test_false_leaves_the_split_alone_and_limits_do_not_shrink_the_result(cache, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / "data", ignore=shutil.ignore_patterns("test*"))
    options = ["regions=shapes", "test=false", "data.batch_size=2", "trainer.limit_val_batches=1"]
    command("train", *own_data(cache, "flickr30k", root, *options), f"output_dir={tmp_path}/run")
    assert {split: value["phrases"] for split, value in read_json(tmp_path / "run/metrics.json").items()} == {"val": 56}


def test_images_with_nothing_to_learn_from_do_no_harm(cache, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / "data")
    for split in ("train", "val"):
        write_entities(root, "[/EN#1/other a speck]", [([1], (0, 0, 2, 2))], f"{split}-0")
        write_entities(root, "[/EN#1/scene a room]", [([1], None)], f"{split}-1")
        (root / f"{split}.txt").write_text(f"{split}-0\n{split}-1\n{split}-2")
    options = ["regions=shapes", "data.batch_size=1", "test=false"]
    command("train", *own_data(cache, "flickr30k", root, *options), f"output_dir={tmp_path}/run")
    results = read_json(tmp_path / "run/metrics.json")["val"]
    assert (results["phrases"], results["merged"]["ceiling"]["all"]) == (9, 8 / 9)


def test_a_sweep_gives_each_job_a_folder_and_a_grouped_wandb_run(tiny, tmp_path):
    command("train", "-m", *tiny, "logger.mode=offline", "seed=0,1", f"output_dir={tmp_path}/sweep")
    first, second = (wandb_run(tmp_path / "sweep" / job) for job in "01")
    assert first.run_group == second.run_group == "sweep" and first.run_id != second.run_id
    (setting,) = json.loads(command("compare", tmp_path / "sweep", "--json"))["settings"]
    assert len(setting["runs"]) == 2


@pytest.mark.slow
def test_two_processes_give_the_metrics_of_one(tiny, tmp_path):
    options = [
        "trainer=ddp",
        "logger.mode=offline",
        f"cache_dir={tmp_path}/cache",
        f"output_dir={tmp_path}/outputs/run",
    ]
    # SLURM has started one task, so Lightning must start the other process.
    result = script("train.py", *tiny, *options, SLURM_NTASKS="1", SLURM_JOB_NAME="job", SLURM_PROCID="0")
    assert result.returncode == 0, result.stderr
    (folder,) = (tmp_path / "outputs").iterdir()
    assert wandb_run(folder).run_id == yaml.safe_load((folder / "config.yaml").read_text())["logger"]["id"]
    assert "22/22" in result.stderr, "each process extracts half of the 44 images"
    command("evaluate", f"checkpoint={folder}/checkpoints/best.ckpt", "split=val", f"output_dir={tmp_path}/one")
    assert read_json(tmp_path / "one/metrics.json")["val"] == read_json(folder / "metrics.json")["val"]


def test_a_loss_that_is_not_finite_names_its_batch(tiny, tmp_path):
    message = refusal("train", *tiny, "optimizer.lr=1e30", f"output_dir={tmp_path}")
    assert "in epoch 1, batch" in message and "images train-" in message


def test_a_run_is_never_overwritten(tiny, run):
    assert "already holds a run" in refusal("train", *tiny, f"output_dir={run}")
    assert "already holds a run" in refusal("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={run}")


@pytest.mark.slow
def test_real_images_through_the_real_extractor(flickr, cache, tmp_path):
    present = {path.stem for path in (flickr / "flickr30k-images").iterdir()}
    for split, count in (("train", 4), ("val", 2), ("test", 2)):
        names = [name for name in (flickr / f"{split}.txt").read_text().split() if name in present]
        (tmp_path / f"{split}.txt").write_text("\n".join(names[:count]))
    real = own_data(cache, "flickr30k", flickr, f"data.splits={tmp_path}", f"encoder.name={SMALL_BERT}")
    for experiment in ("sl_ccrf", "zero_shot"):
        command("train", *real, f"experiment={experiment}", f"output_dir={tmp_path / experiment}")
        results = read_json(tmp_path / experiment / "metrics.json")["test"]
        assert results["any"]["ceiling"]["all"] > 0.8 and results["any"]["recall@5"]["all"] > 0.6
        checkpoint = f"checkpoint={tmp_path / experiment}/checkpoints/best.ckpt"
        command("evaluate", checkpoint, f"output_dir={tmp_path / experiment}/again")
        assert read_json(tmp_path / experiment / "again/metrics.json")["test"] == results


def test_an_evaluation_remembers_its_training_and_cannot_be_resumed(run, tmp_path):
    overrides = ["split=val", "model.decoder=smoothing", f"output_dir={tmp_path}"]
    command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", *overrides)
    assert "model.decoder=viterbi->smoothing" in command("compare", run, tmp_path)
    assert "holds an evaluation" in refusal("train", f"resume={tmp_path}")
