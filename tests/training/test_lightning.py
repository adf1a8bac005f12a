"""What Lightning's and Hydra's users expect to work, and settings that must reach the experiment."""

import json
import shutil
from unittest import mock

import pytest
import torch
from pytorch_lightning import Callback, Trainer

import grounding
from grounding import GroundingError, Predictor
from grounding.model import PaperLoss
from grounding.model.model import Model
from grounding.runs.checkpoint import load_checkpoint
from grounding.runs.folder import RunFolder
from grounding.training import GroundingDataModule, GroundingModule, compose_settings
from tests.prediction.paint import painted
from tests.support import REPOSITORY, command, own_data, read_json, refusal, write_entities

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def ready(*overrides):
    data = GroundingDataModule(compose_settings(*overrides))
    return GroundingModule.for_data(data), data


class Watch(Callback):
    """Keeps each step's learning rates, photos and modes."""

    steps = ()

    def on_fit_start(self, trainer, module):
        Watch.steps = []

    def on_train_batch_start(self, trainer, module, item, index):
        rates = [group["lr"] for group in trainer.optimizers[0].param_groups]
        Watch.steps.append(
            {"rates": rates, "photos": [photo.id for photo in item.photos], "training": module.model.training}
        )


WATCH = f"+callbacks.watch._target_={__name__}.Watch"


def test_ones_own_trainer_fits_tests_and_saves_what_the_predictor_opens(tiny, scenes, tmp_path):
    module, data = ready(*tiny)
    trainer = Trainer(max_epochs=2, default_root_dir=tmp_path, **QUIET)
    trainer.fit(module, data)
    assert {"train/loss", "val/loss", "val/merged_recall@1", "val/instances_f1"} <= trainer.callback_metrics.keys()
    (results,) = trainer.test(module, data, verbose=False)
    assert module.results["phrases"] == 40 and results["test/any_recall@10"] > 0.5
    saved = Predictor(trainer.checkpoint_callback.best_model_path)
    assert saved.predict(scenes / "flickr30k-images/val-0.jpg", ["a circle"])[0].head == "circle"


def test_val_loss_is_the_training_loss_of_the_val_split(tiny):
    module, data = ready(*tiny)
    (logged,) = Trainer(enable_checkpointing=False, **QUIET).validate(module, data, verbose=False)
    (item,) = data.val_dataloader()
    assert logged["val/loss"] == pytest.approx(module.eval().losses(item)["total"].item())


@pytest.mark.parametrize("monitor", [[], ["callbacks.early_stopping.monitor=val/loss"]], ids=["recall", "loss"])
def test_early_stopping_ends_a_run_for_good(tiny, tmp_path, monitor):
    never_better = ["callbacks=early_stopping", "callbacks.early_stopping.min_delta=99", *monitor]
    output = command("train", *tiny, *never_better, "trainer.max_epochs=9", f"output_dir={tmp_path}")
    assert "Epoch 3" in output and "Epoch 4" not in output
    assert "Epoch" not in command("train", f"resume={tmp_path}")
    output = command("train", f"resume={tmp_path}", "+callbacks.early_stopping.patience=4")
    assert "Epoch 5" in output and "Epoch 6" not in output


def test_callbacks_a_model_checkpoint_and_the_profiler(tiny, tmp_path):
    callbacks = f"{{watch:{{_target_:{__name__}.Watch}},keep:{{_target_:pytorch_lightning.callbacks.ModelCheckpoint}}}}"
    output = command("train", *tiny, f"++callbacks={callbacks}", "+trainer.profiler=simple", f"output_dir={tmp_path}")
    assert len(Watch.steps) == 4 and "run_training_batch" in output
    assert len(list(tmp_path.rglob("epoch=0*.ckpt"))) == 1


def test_a_sweep_runs_on_a_listed_device_and_refuses_ddp(tiny, tmp_path, monkeypatch, capsys):
    # A list of one index is for GPUs. Here the CPU reads it as one device.
    monkeypatch.setattr(
        "pytorch_lightning.accelerators.cpu._parse_cpu_cores",
        lambda devices: len(devices) if isinstance(devices, list) else devices,
    )
    command("train", "-m", *tiny, "seed=0,1", "trainer.devices=[1]", f"output_dir={tmp_path}/one")
    assert (tmp_path / "one/1/metrics.json").is_file()
    with pytest.raises(SystemExit):
        command("train", "-m", *tiny, "trainer=ddp", f"output_dir={tmp_path}/two")
    assert "cannot run a sweep" in capsys.readouterr().err


def test_a_job_that_diverges_does_not_end_its_sweep(tiny, tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        command("train", "-m", *tiny, "optimizer.lr=1e30,1e-3", f"output_dir={tmp_path}")
    said = capsys.readouterr().err
    assert stopped.value.code and "Job 0 failed" in said and "lower optimizer.lr" in said and "Traceback" not in said
    assert [path.parent.name for path in tmp_path.glob("*/metrics.json")] == ["1"]


def test_a_model_file_is_honoured_unless_an_experiment_is_named(tiny, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text("labels: hard\nchain: false", encoding="utf-8")
    mine = [*tiny, f"hydra.searchpath=[file://{tmp_path}]", "model=mine"]
    for more, rule, chain in (
        ([], "HardTargets", False),
        (["experiment=sl_ccrf"], "SoftTargets", True),
        (["model.labels=soft"], "SoftTargets", False),
    ):
        module, _ = ready(*mine, *more)
        assert (type(module.targets).__name__, module.model.members[0].transitions is not None) == (rule, chain)


def test_the_rates_warm_up_and_fall_and_each_epoch_has_its_own_order(tiny, tmp_path):
    rates = ["encoder.finetune=true", "encoder.lr=1e-6", "optimizer.lr=0.01", "data.batch_size=4"]
    command("train", *tiny, *rates, WATCH, "trainer.max_epochs=5", "test=false", f"output_dir={tmp_path}")
    shares = [0.5, *(1 - step / 40 for step in range(1, 40))]
    assert [step["rates"] for step in Watch.steps] == [pytest.approx([0.01 * share, 1e-6 * share]) for share in shares]
    first, second = ([name for step in Watch.steps[start : start + 8] for name in step["photos"]] for start in (0, 8))
    assert first != second and sorted(first) == sorted(second) == sorted(f"train-{number}" for number in range(32))
    assert all(step["training"] for step in Watch.steps)


def test_a_part_may_have_a_weight_decay_of_its_own(tiny):
    module, _ = ready(*tiny, "optimizer.schedule=constant", "+optimizer.decays.emissions=2")
    module.trainer = Trainer(**QUIET)
    rest, own, _ = module.configure_optimizers().param_groups
    assert set(own["params"]) == set(module.model.members[0].emissions.parameters())
    assert (rest["weight_decay"], own["weight_decay"], own["lr"]) == (0.1, 2, rest["lr"])


def test_a_part_may_have_a_rate_of_its_own(tiny):
    module, _ = ready(*tiny, "model.members=2", "optimizer.schedule=constant", "+optimizer.rates.transitions=0.5")
    module.trainer = Trainer(**QUIET)
    rest, _, own = module.configure_optimizers().param_groups
    assert set(own["params"]) == {one for member in module.model.members for one in member.transitions.parameters()}
    assert (rest["lr"], own["lr"]) == (module.settings.optimizer.lr, 0.5)
    module.settings.optimizer.rates["transition"] = 0.5
    with pytest.raises(GroundingError, match=r"optimizer\.rates\.transition names no part"):
        module.configure_optimizers()


def test_each_seed_has_its_own_order(tiny):
    first, second = (list(ready(*tiny, f"seed={seed}")[1].train_dataloader().sampler) for seed in (0, 1))
    assert first != second and sorted(first) == sorted(second)


def test_the_optimiser_and_the_loss_get_their_settings(tiny):
    settings = [
        "optimizer.weight_decay=0.3",
        "optimizer.betas=[0.5,0.6]",
        "optimizer.schedule=constant",
        "encoder.finetune=true",
    ]
    settings += ["model.regression_weight=7", "model.regression_beta=0.4", "model.voting_weight=2"]
    module, _ = ready(*tiny, *settings, "model.dropout=0.35")
    module.trainer = Trainer(**QUIET)
    rest, encoder = module.configure_optimizers().param_groups
    assert (rest["weight_decay"], rest["betas"]) == (0.3, (0.5, 0.6))
    assert set(encoder["params"]) == set(module.model.members[0].bert.parameters())
    assert (module.loss.regression_weight, module.loss.regression_beta, module.loss.voting_weight) == (7, 0.4, 2)
    assert {layer.p for layer in module.model.members[0].regions.modules() if isinstance(layer, torch.nn.Dropout)} == {
        0.35
    }
    assert module.model.members[0].regions.project[0].mean.any(), "it has measured its inputs"


@pytest.mark.parametrize(("protocol", "gold"), [("merged", [0.1, 0.1, 0.9, 0.9]), ("any", [0.1, 0.1, 0.3, 0.3])])
def test_the_protocol_decides_what_training_aims_at(cache, scenes, tmp_path, protocol, gold):
    root = shutil.copytree(scenes, tmp_path / "data")
    write_entities(root, "[/EN#1/other two things]", [([1], (10, 10, 30, 30)), ([1], (75, 75, 90, 90))], "train-0")
    (root / "val.txt").write_text("val-0")
    (root / "train.txt").write_text("train-0")
    _, data = ready(*own_data(cache, "flickr30k", root, "regions=shapes", "test=false", f"protocol={protocol}"))
    (item,) = data.train_dataloader()
    assert item.gold.boxes[0, 0].tolist() == pytest.approx(gold) and item.gold.several.tolist() == [True]


@pytest.mark.parametrize(("protocol", "epoch"), [("merged", 0), ("any", 1)])
def test_the_protocol_picks_the_best_checkpoint_and_that_one_is_scored(tiny, tmp_path, monkeypatch, protocol, epoch):
    from grounding.training import module

    real, planned = module.results_of, iter([(0.9, 0.1), (0.2, 0.8), (0.3, 0.3)])

    def results_of(answered):
        results = real(answered)
        for name, recall in zip(("merged", "any"), next(planned, ()), strict=False):
            results[name]["recall@1"]["all"] = recall
        return results

    monkeypatch.setattr(module, "results_of", results_of)
    command("train", *tiny, f"protocol={protocol}", "trainer.max_epochs=3", f"output_dir={tmp_path}/run")
    best = tmp_path / "run/checkpoints/best.ckpt"
    assert torch.load(best)["epoch"] == epoch
    command("evaluate", f"checkpoint={best}", f"output_dir={tmp_path}/again")
    assert read_json(tmp_path / "again/test_predictions.json") == read_json(tmp_path / "run/test_predictions.json")


@pytest.mark.parametrize("override", ["model.decoder=smoothing", "model.voting=false", "model.voting_iou=0.01"])
def test_the_decoding_settings_reach_the_decoder(run, tmp_path, override):
    command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", override, f"output_dir={tmp_path}")
    assert read_json(tmp_path / "test_predictions.json") != read_json(run / "test_predictions.json")


def test_init_says_which_weights_are_dropped_and_which_are_new(run, tiny, tmp_path):
    changes = ["model.instances=false", "model.reads_caption=true"]
    said = command("train", *tiny, f"init={run}/checkpoints/best.ckpt", *changes, f"output_dir={tmp_path}")
    assert "start anew: phrases.attention" in said and "are dropped: instances" in said


def test_init_starts_from_a_checkpoints_model_and_weights(run, cache, scenes, tmp_path):
    best = run / "checkpoints/best.ckpt"
    still = [
        "data=flickr30k",
        f"data.root={scenes}",
        f"cache_dir={cache}",
        "optimizer.lr=1e-12",
        "trainer.max_epochs=1",
        "logger.mode=disabled",
    ]
    command("train", *still, f"init={best}", "model.dropout=0.1", f"output_dir={tmp_path}/run")
    card, weights = load_checkpoint(tmp_path / "run/checkpoints/best.ckpt")
    assert (card.settings.model.width, card.settings.model.dropout) == (16, 0.1)
    torch.testing.assert_close(weights, load_checkpoint(best).weights)
    assert "does not fit" in refusal("train", *still, f"init={best}", "model.width=32", f"output_dir={tmp_path}/wide")


def test_fine_tuning_that_only_does_harm_keeps_the_weights_that_it_began_with(run, tiny, tmp_path):
    best = run / "checkpoints/best.ckpt"
    said = command(
        "train",
        *tiny,
        f"init={best}",
        "loss._target_=tests.training.test_lightning.Harmful",
        "optimizer.lr=0.1",
        f"output_dir={tmp_path}",
    )
    assert "Before training" in said and "best so far" not in said
    torch.testing.assert_close(
        load_checkpoint(tmp_path / "checkpoints/best.ckpt", trust=True).weights, load_checkpoint(best).weights
    )


def test_a_start_is_not_kept_as_the_best_of_a_model_that_has_new_parts(run, tiny, tmp_path):
    best, harm = (
        run / "checkpoints/best.ckpt",
        ["loss._target_=tests.training.test_lightning.Harmful", "optimizer.lr=0.1"],
    )
    command("train", *tiny, *harm, f"init={best}", "model.reasons=true", "compose.logic=5", f"output_dir={tmp_path}")
    assert (
        load_checkpoint(tmp_path / "checkpoints/best.ckpt", trust=True).weights["members.0.roles.denies.weight"].any()
    )


class Harmful(PaperLoss):
    def __call__(self, *arguments):
        return {"total": -super().__call__(*arguments)["total"]}


def test_with_no_absent_phrase_presence_can_still_rise(tiny):
    module, data = ready(*tiny)
    logit, module.sees_absence = torch.tensor([-2.0, 3.0], requires_grad=True), False
    module.model.members[0].presence = lambda batch: logit.repeat(len(batch.captions) // 2)
    module.losses(next(iter(data.train_dataloader())))["total"].backward()
    assert logit.grad[0] < 0 == logit.grad[1]


def test_absent_phrases_teach_presence(tiny, tmp_path, monkeypatch):
    # Nearly every scene holds every shape, so none is truly absent.
    monkeypatch.setattr("grounding.data.synthetic.absence.Absence.holds", lambda *_: True)
    composed = ["compose.captions=2", "compose.absent=2", "model.reads_caption=true", "test=false"]
    module, data = ready(*tiny, *composed, f"cache_dir={tmp_path}")
    assert len(data.splits["train"]) == 64 and len(data.splits["val"]) == 7
    absent = next(item for item in data.train_dataloader() if item.facts.absent.any())
    terms = module.losses(absent)
    terms["total"].backward()
    assert (
        module.model.members[0].presence.score[0].weight.grad.any()
        and len(absent.trainable()[0].captions) <= (~absent.facts.absent).sum()
    )


def test_the_logged_loss_is_the_mean_over_the_processes(tiny, monkeypatch):
    module, _ = ready(*tiny)
    others = [{"total": 3.0, "presence": 1.0}, {}]
    monkeypatch.setattr("grounding.training.module.from_all", lambda own, _: [own, *others])
    module.trainer, module.log_dict, module.log = mock.Mock(), mock.Mock(), mock.Mock()
    module._log_losses({"total": 1.0})
    assert module.log_dict.call_args.args == ({"train/loss_total": 2, "train/loss_presence": 1},)


def test_a_run_records_what_produced_it(run):
    (start,) = RunFolder(run).read_provenance()["starts"]
    assert (
        start["version"] == grounding.__version__ and start["libraries"]["torch"] == torch.__version__.partition("+")[0]
    )
    assert "trainer.max_epochs=3" in start["command"]
    if (REPOSITORY / ".git").exists():
        assert len(start["commit"]) == 40 and isinstance(start["dirty"], bool)


def test_an_ensembles_members_differ_train_alone_and_answer_together(tiny):
    module, data = ready(*tiny, "model.members=2", "model.dropout=0")
    item, (first, second) = next(iter(data.train_dataloader())), module.model.members
    for member in (first, second):
        torch.nn.init.normal_(member.emissions.score.weight)
    assert (
        not torch.equal(first.regions.project[0].weight, second.regions.project[0].weight)
        and second.regions.project[0].mean.any()
    )
    torch.testing.assert_close(
        module.model(item.batch).emissions, (first(item.batch).emissions + second(item.batch).emissions) / 2
    )
    alone = [
        GroundingModule(module.card, Model([member], None, True)).losses(item)["total"] for member in (first, second)
    ]
    torch.testing.assert_close(module.losses(item)["total"], sum(alone) / 2)


def test_what_is_named_beside_init_is_used_or_refused(run, tiny, tmp_path):
    init = f"init={run}/checkpoints/best.ckpt"
    assert compose_settings(init, "model.labels=hard").model.labels == "hard"
    assert ready(*tiny, init, "model.chain=false")[0].model.members[0].transitions is None
    assert "cannot change a model that exists" in refusal("train", init, "experiment=hl")
    assert "leave model.members" in refusal("train", init, "model.members=2", f"cache_dir={tmp_path}/cache")
    assert "cannot read google/owlvit-base-patch16" in refusal(
        "evaluate", "checkpoint=shipped", "regions=owlvit_b16", f"data.root={tmp_path}"
    )
    assert compose_settings("init=shipped", "model.labels=hard").targets.model_extra == {}


def test_an_evaluation_of_the_training_split_scores_its_own_captions(tiny, tmp_path):
    command("train", *tiny, "compose.captions=4", "test=false", f"output_dir={tmp_path}/run")
    command(
        "evaluate", f"checkpoint={tmp_path}/run/checkpoints/best.ckpt", "split=train", f"output_dir={tmp_path}/train"
    )
    assert read_json(tmp_path / "train/metrics.json")["train"]["phrases"] == 32 * 8


def test_fine_tuning_keeps_its_answers_about_other_things_and_can_be_resumed(cache, paint_model, tmp_path):
    for seed, split in enumerate(("train", "val")):
        image, gold = painted(seed)
        image.save(tmp_path / f"{split}.png")
        phrases = [{"span": [0, 6], "boxes": gold["blue"][:1]}]
        (tmp_path / f"{split}.jsonl").write_text(
            json.dumps({"image": f"{split}.png", "caption": "a blue waits", "phrases": phrases})
        )
    own = [
        *own_data(cache, "jsonl", tmp_path),
        f"init={paint_model}",
        "trust=true",
        "test=false",
        "trainer.max_epochs=12",
        "trainer.check_val_every_n_epoch=12",
    ]

    def chances(checkpoint):
        return Predictor(checkpoint, trust=True).explain(painted(0)[0], "[the circle] on the left").phrases[0].marginals

    drifts = []
    for count in (0, 24):
        command("train", *own, f"rehearsal={count}", "optimizer.lr=0.02", f"output_dir={tmp_path}/{count}")
        drifts.append((chances(tmp_path / f"{count}/checkpoints/last.ckpt") - chances(paint_model)).abs().sum())
    assert drifts[1] < drifts[0] / 2
    command("train", f"resume={tmp_path}/24", "trust=true", "trainer.max_epochs=13")
    kept, first = torch.load(tmp_path / "24/checkpoints/last.ckpt")["state_dict"], torch.load(paint_model)["state_dict"]
    assert all(kept[name.replace("model.", "start.", 1)].equal(weight) for name, weight in first.items())
