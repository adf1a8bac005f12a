import os
import shutil

import pytest
import torch
import transformers
from transformers import AutoModel, AutoTokenizer

from grounding.text.encoder import TextEncoder
from tests.support import SMALL_BERT, command, own_data, read_json, refusal, script

TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.labels=sfot", "model.labels: Input should be 'soft' or 'hard'"),
        ("logger.project=team/project", "W&B refuses"),
        ("regions.source=f.tsv", "needs regions=imported"),
        ("protocol=all", "'merged' or 'any'"),
        ("+model.widht=4", "model.widht"),
        ("optimizer.lr=fast", "optimizer.lr"),
        ("logger.mode=onlin", "logger.mode"),
        ("trainer.precision=33", "trainer.precision"),
        ("+trainer.max_epoch=3", "max_epoch"),
        ("trainer.max_epochs=ten", "trainer"),
        ("trainer.max_epochs=0", "max_epochs"),
        ("data=flickr30k", "needs data.root"),
        ("data.root=/somewhere", "add data=flickr30k"),
        ("data=flickr30k data.root=/nowhere", "/nowhere does not exist"),
        ("regions=imported", "needs regions.source"),
        ("experiment=zero_shot", "needs regions=owlvit"),
        ("candidates.shared=5000", "between 1 and 1,000"),
        ("+data.batchsize=4", "data.batchsize is unknown"),
        ("+targets.powr=4", "targets.powr is unknown to grounding.model.targets.SoftTargets, which takes power"),
        ("+network.depth=4", "network.depth is unknown"),
        ("+regions.kep=4", "regions.kep is unknown"),
        ("loss._target_=no.such.Loss", "Cannot import loss._target_=no.such.Loss"),
        ("+callbacks.stop._target_=pytorch_lightning.callbacks.EarlyStopping +callbacks.stop.monitr=x", "monitr"),
        ("init=/nowhere.ckpt", "/nowhere.ckpt is not a file"),
        ("resume=/nowhere", "not a run folder"),
    ],
)
def test_bad_settings_fail_before_any_work(tmp_path, overrides, message):
    assert message in refusal("train", *overrides.split(), f"cache_dir={tmp_path}/cache", f"output_dir={tmp_path}/run")
    assert list(tmp_path.iterdir()) == []


def test_a_misspelt_key_has_no_traceback():
    result = script("train.py", "model.widht=4")
    assert result.returncode == 1 and "widht" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_offline_a_cached_model_works_and_another_is_named(tiny, tmp_path):
    command("prepare", *tiny)
    # With its captions already encoded, that run may not have needed the weights.
    TextEncoder(SMALL_BERT).states([])
    result = script(
        "train.py", "-m", *tiny, f"encoder.name={SMALL_BERT},nobody/no-model", f"cache_dir={tmp_path}/cache",
        f"output_dir={tmp_path}", "logger.mode=offline", HF_HUB_OFFLINE="1",
    )  # fmt: skip
    assert read_json(tmp_path / "0/metrics.json")["val"]["phrases"] == 56
    assert "'nobody/no-model'" in result.stderr and "encoder.name=FOLDER" in result.stderr
    assert "Traceback" not in result.stderr and "warn" not in (result.stdout + result.stderr).lower()


def test_an_encoder_folder_needs_its_tokenizer_and_is_encoded_again_when_it_changes(scenes, tmp_path):
    model = AutoModel.from_pretrained(SMALL_BERT)
    model.save_pretrained(tmp_path / "bert")
    arguments = own_data(tmp_path / "cache", "flickr30k", scenes, "regions=shapes", f"encoder.name={tmp_path}/bert")
    assert "tokenizer" in refusal("prepare", *arguments)
    AutoTokenizer.from_pretrained(SMALL_BERT).save_pretrained(tmp_path / "bert")
    command("prepare", *arguments)
    torch.nn.init.normal_(model.embeddings.word_embeddings.weight)
    model.save_pretrained(tmp_path / "bert")
    command("prepare", *arguments)
    assert len({path.read_bytes() for path in (tmp_path / "cache").glob("text/*/*.safetensors")}) == 2 * 44


def test_a_checkpoint_given_other_regions_says_so(run, tmp_path):
    arguments = [f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={tmp_path}"]
    assert "trained on grounding.regions.shapes" in refusal("evaluate", *arguments, "regions=owlvit")
    assert "does not fit" in refusal("evaluate", *arguments, "model.width=32")


def test_bad_checkpoints_are_refused_and_run_no_code(run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = torch.load(run / "checkpoints/best.ckpt")
    torch.save({**content, "extra": Trap()}, tmp_path / "trap.ckpt")
    torch.save({**content, "grounding": {"format_version": 99}}, tmp_path / "newer.ckpt")
    torch.save(content["state_dict"], tmp_path / "foreign.ckpt")
    os.truncate(shutil.copy(run / "checkpoints/best.ckpt", tmp_path / "cut.ckpt"), 5000)
    expected = {
        "trap": "plain data",
        "newer": "Upgrade",
        "foreign": "not a checkpoint",
        "cut": "damaged",
        "no": "not a file",
    }
    for name, message in expected.items():
        assert message in refusal("evaluate", f"checkpoint={tmp_path}/{name}.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "sizes", "works"),
    [
        ("T5", {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}, False),
        (
            "Bart",
            {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
            False,
        ),
        ("CLIP", {"text_config": TOWER, "vision_config": TOWER}, False),
        ("XLNet", {"d_model": 8, "d_inner": 8, "n_layer": 1, "n_head": 2}, True),
        ("SqueezeBert", TOWER | {"embedding_size": 8}, False),
        ("DistilBert", {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 2}, True),
    ],
)
def test_another_encoder_works_or_is_refused_by_name(tiny, tmp_path, kind, sizes, works):
    AutoModel.from_config(getattr(transformers, f"{kind}Config")(**sizes)).save_pretrained(tmp_path / "encoder")
    AutoTokenizer.from_pretrained(SMALL_BERT).save_pretrained(tmp_path / "encoder")
    arguments = ["train", *tiny, f"encoder.name={tmp_path}/encoder", f"output_dir={tmp_path}/run"]
    if works:
        assert "Results on test" in command(*arguments)
    else:
        assert f"is a {kind}Model, which gives no state" in refusal(*arguments)
