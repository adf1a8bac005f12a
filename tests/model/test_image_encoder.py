"""Pooled features, anchors and fine-tuning, with backbones of a few thousand random weights."""

import shutil

import pytest
import torch
import transformers

from grounding import Predictor
from grounding.data.readers import Flickr30k
from grounding.model.image_encoder import pooled
from grounding.regions.anchors import clustered
from grounding.regions.backbone import Backbone
from grounding.regions.shapes import ShapeExtractor
from grounding.runs.checkpoint import load_checkpoint
from tests.prediction.test_predictor import bracketed
from tests.support import SMALL_BERT, command, read_json, refusal

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
CONFIGS = {
    "dinov2": ("Dinov2Config", VIT | {"patch_size": 8}),
    "resnet": ("ResNetConfig", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "swin": ("SwinConfig", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4, "image_size": 64}),
    "hiera": ("HieraConfig", {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}),
    "mae": ("ViTMAEConfig", VIT | {"patch_size": 8, "image_size": 64}),
}


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    torch.manual_seed(0)
    for name, (kind, options) in CONFIGS.items():
        transformers.AutoModel.from_config(getattr(transformers, kind)(**options)).save_pretrained(folder / name)
    return folder


def seeing(backbones, name="resnet"):
    return [f"image_encoder.name={backbones / name}", "image_encoder.size=64"]


@pytest.mark.parametrize("name", ["dinov2", "resnet", "swin"])
def test_a_map_lies_as_its_photo_does(backbones, name):
    pixels = torch.zeros(2, 3, 64, 64, dtype=torch.uint8)
    pixels[1, 0, :8, -8:] = 255
    dark, marked = Backbone(str(backbones / name), 64)(pixels)
    row, column = divmod(int((marked - dark).norm(dim=0).argmax()), dark.shape[2])
    assert dark.shape == (16, 8, 8) and row < 4 <= column


def test_each_quarter_and_the_surroundings_are_pooled_in_the_boxs_own_photo():
    across = ((torch.arange(16) + 0.5) / 16).expand(16, 16)
    maps = torch.stack([torch.zeros(2, 16, 16), torch.stack([across, across.T])])
    empty, box = pooled(maps, torch.tensor([0, 1]), torch.tensor([[0.2, 0.4, 0.6, 0.6]] * 2))
    assert not empty.any()
    assert box.tolist() == pytest.approx([0.3, 0.5, 0.3, 0.5, 0.45, 0.45, 0.55, 0.55, 0.4, 0.5], abs=1e-5)


def test_anchors_are_the_centres_of_the_clusters():
    centres = torch.tensor([[0.1, 0.1, 0.3, 0.3], [0.2, 0.2, 0.9, 0.9]])
    boxes = torch.cat([centres - 0.01, centres, centres + 0.01])
    torch.testing.assert_close(torch.tensor(sorted(clustered(boxes, 2))), centres)


@pytest.mark.parametrize(
    "overrides",
    [
        "model=paper_small regions=anchors regions.count=20 data.batch_unit=captions",
        "image_encoder.beside=true model.members=2 compose.absent=1",
        "regions=anchors image_encoder.finetune=true image_encoder.lr=1e-2",
        "regions._target_=tests.prediction.paint.Paint image_encoder.finetune=true trainer.precision=bf16-mixed",
    ],
    ids=["paper on anchors", "an ensemble with both features", "fine-tuned", "fine-tuned on a detector in bf16"],
)
def test_a_run_trains_resumes_exports_and_predicts_as_it_evaluated(tiny, backbones, scenes, tmp_path, overrides):
    run, is_tuned = tmp_path / "run", "finetune" in overrides
    command(
        "train", *tiny, *seeing(backbones), *overrides.split(), "trainer.max_steps=2", "test=false", f"output_dir={run}"
    )
    assert "step 3" in command("train", f"resume={run}", "trainer.max_steps=3", "trainer.max_epochs=2", "trust=true")
    command("export", run / "checkpoints/best.ckpt", tmp_path / "model.safetensors")
    weights = load_checkpoint(tmp_path / "model.safetensors", trust=True).weights
    stem = "network.embedder.embedder.convolution.weight"
    assert (f"image_encoder.backbone.{stem}" in weights) == is_tuned
    if is_tuned:
        assert not weights[f"image_encoder.backbone.{stem}"].equal(
            Backbone(str(backbones / "resnet"), 64).state_dict()[stem]
        )
    predictor, photo = Predictor(run / "checkpoints/best.ckpt", trust=True), Flickr30k(scenes).read("val")[0]
    asked = scenes / "flickr30k-images" / photo.file, bracketed(photo.captions[0])
    if "bf16" not in overrides:
        evaluated = read_json(run / "val_predictions.json")[0]["boxes"]
        assert [one.box for one in predictor.predict(*asked)] == [pytest.approx(own[0], abs=0.1) for own in evaluated]
    assert predictor.explain(*asked, pins={0: (1, 2, 30, 40)}).phrases[0].phrase.box == (1, 2, 30, 40)


def test_another_encoder_extracts_no_regions_again(tiny, run, backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(ShapeExtractor, "extract", None)
    command("train", *tiny, *seeing(backbones, "dinov2"), f"output_dir={tmp_path}/run")
    assert "image_encoder.name" in refusal("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", *seeing(backbones))


def test_what_cannot_work_is_refused_before_any_extraction(tiny, backbones, tmp_path):
    for overrides, message in (
        ([f"image_encoder.name={SMALL_BERT}"], "no feature map"),
        (seeing(backbones, "mae"), "no feature map"),
        (["regions=anchors"], "image_encoder.name"),
        (["image_encoder.finetune=true"], "needs image_encoder.name"),
        (["regions=anchors", "regions.count=1000", *seeing(backbones)], "training boxes"),
        (["regions=imported", "regions.source=x.tsv", "image_encoder.finetune=true", *seeing(backbones)], "Imported"),
    ):
        assert message in refusal("train", *tiny, *overrides, f"cache_dir={tmp_path}", f"output_dir={tmp_path}/run")
    assert not list(tmp_path.glob("regions/*/*.safetensors"))


def test_channels_that_come_last_and_a_processor_that_reads_bgr_are_followed(backbones, tmp_path):
    assert Backbone(str(backbones / "hiera"), 224)(torch.zeros(1, 3, 224, 224)).shape == (1, 64, 7, 7)
    shutil.copytree(backbones / "resnet", tmp_path, dirs_exist_ok=True)
    transformers.MobileViTImageProcessor().save_pretrained(tmp_path)
    backbone, pixels = Backbone(str(tmp_path), 64), torch.randint(256, (1, 3, 64, 64))
    torch.testing.assert_close(backbone(pixels), backbone.network(pixels.flip(1) / 255).last_hidden_state)


def test_a_frozen_run_is_fine_tuned_and_its_export_predicts_from_a_folder(tiny, backbones, scenes, tmp_path):
    brief, folder = [*tiny, "trainer.max_steps=1", "test=false"], str(backbones / "resnet")
    command("train", *brief, *seeing(backbones), f"output_dir={tmp_path}/frozen")
    start = f"init={tmp_path}/frozen/checkpoints/best.ckpt"
    command("train", *brief, start, "image_encoder.finetune=true", f"output_dir={tmp_path}/tuned")
    command("export", best := tmp_path / "tuned/checkpoints/best.ckpt", exported := tmp_path / "model.safetensors")
    asked = next(scenes.glob("flickr30k-images/*")), "[A red circle] above [a blue square]"
    boxes = [
        [one.box for one in predictor.predict(*asked)]
        for predictor in (Predictor(best), Predictor(exported, image_encoder=folder))
    ]
    assert boxes[0] == boxes[1]
    assert "backbone of its own" in refusal("evaluate", f"checkpoint={best}", "image_encoder.finetune=false")


@pytest.mark.parametrize("size", [32, 64, 96])
@pytest.mark.parametrize("family", ["CLIP", "Siglip", "ViT"])
def test_a_vit_reads_any_size_with_the_normalisation_that_was_saved(family, size, tmp_path):
    vision = VIT | {"patch_size": 8, "image_size": 64}
    processor = getattr(transformers, f"{family}ImageProcessor")(image_mean=[0.1] * 3, image_std=[0.7] * 3)
    if family == "ViT":
        config = transformers.ViTConfig(**vision)
    else:
        config = getattr(transformers, f"{family}Config")(vision_config=vision, text_config=VIT)
        tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_BERT)
        processor = getattr(transformers, f"{family}Processor")(processor, tokenizer)
    for part in (transformers.AutoModel.from_config(config), processor):
        part.save_pretrained(tmp_path)
    backbone = Backbone(str(tmp_path), size)
    assert backbone(torch.zeros(1, 3, size, size)).shape == (1, 16, size // 8, size // 8)
    assert backbone.normalisation.flatten().tolist() == pytest.approx([0.1] * 3 + [0.7] * 3)


def test_a_checkpoint_is_scored_with_the_encoders_that_it_was_trained_with(tiny, backbones, tmp_path):
    command("train", *tiny, *seeing(backbones), "trainer.max_steps=1", "test=false", f"output_dir={tmp_path}/run")
    for key, value in (("image_encoder.size", 32), ("encoder.name", "google-bert/bert-base-cased")):
        assert key in refusal("evaluate", f"checkpoint={tmp_path}/run/checkpoints/best.ckpt", f"{key}={value}")
