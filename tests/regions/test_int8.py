import platform

import pytest
import torch
from transformers import OwlViTVisionConfig, OwlViTVisionModel

from grounding.errors import GroundingError
from grounding.regions.int8 import Int8Linear, has_int8_kernels, quantise
from grounding.regions.owl import Owl

pytestmark = pytest.mark.skipif(not has_int8_kernels(torch.device("cpu")), reason="int8 needs an x86 processor")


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


def test_a_device_without_the_kernels_fills_the_exact_store(monkeypatch):
    name = "google/owlvit-base-patch32"
    assert Owl(name, int8=True).settings != Owl(name).settings == Owl(name, int8=True, device="cuda").settings
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert Owl(name, int8=True).settings == Owl(name).settings


def test_another_activation_is_refused():
    with pytest.raises(GroundingError, match="quick_gelu"):
        quantise(encoder(hidden_act="relu"))
