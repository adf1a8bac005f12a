import platform

import pytest
import torch
from PIL import Image
from transformers import OwlViTVisionConfig, OwlViTVisionModel

from grounding.errors import GroundingError
from grounding.regions.int8 import Int8Linear, quantise
from grounding.runs.folder import RunFolder
from tests.support import command, write_entities

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs an x86 CPU")


def error(found, wanted):
    return (found - wanted).norm() / wanted.norm()


def encoder(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 3, "image_size": 32, "patch_size": 8}
    return OwlViTVisionModel(OwlViTVisionConfig(**sizes, num_hidden_layers=2, **options)).vision_model.eval()


def test_the_largest_integers_do_not_saturate_and_a_zero_token_gives_the_bias():
    # One channel alone rotates into equal values, so that every product is as large as can be.
    tokens, weight = torch.zeros(1, 3, 64), torch.zeros(2, 64)
    tokens[0, :, ::32], weight[:, ::32] = torch.tensor([[3.0], [-3], [0]]), torch.tensor([[2.0], [-2]])
    torch.testing.assert_close(Int8Linear(weight, torch.ones(2))(tokens), tokens @ weight.T + 1)


@torch.no_grad()
def test_the_layers_add_what_the_exact_ones_do():
    model, tokens = encoder(), torch.randn(2, 17, 48)
    for parameter in model.encoder.parameters():
        parameter.normal_(std=0.3)
    wanted = model.encoder(inputs_embeds=tokens).last_hidden_state - tokens
    quantise(model)
    assert 0 < error(model.encoder(inputs_embeds=tokens).last_hidden_state - tokens, wanted) < 0.04


@torch.no_grad()
def test_the_patches_are_embedded_as_before():
    model, pixels = encoder(), torch.randn(2, 3, 32, 32)
    wanted = model.embeddings(pixels)
    quantise(model)
    torch.testing.assert_close(model.embeddings(pixels), wanted)


@pytest.mark.slow
def test_the_shipped_model_is_scored_on_exact_regions_where_int8_cannot_run(tmp_path, monkeypatch):
    root = write_entities(tmp_path / "data", "[/EN#1/people A man] waits .", [(["1"], (10, 10, 60, 90))])
    (root / "flickr30k-images").mkdir()
    Image.new("RGB", (100, 100)).save(root / "flickr30k-images/1.jpg")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    places = f"data.root={root}", f"cache_dir={tmp_path}/cache", f"output_dir={tmp_path}/run"
    assert "Exact regions" in command("evaluate", "checkpoint=shipped", "split=val", "trainer.accelerator=cpu", *places)
    assert not RunFolder(tmp_path / "run").read_settings().regions.int8


def test_another_activation_is_refused():
    with pytest.raises(GroundingError, match="quick_gelu"):
        quantise(encoder(hidden_act="relu"))
