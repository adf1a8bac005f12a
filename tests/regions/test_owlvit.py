import platform

import pytest
import torch

from grounding.images import read_image
from grounding.regions.candidates import CandidateRule, choose_candidates, commonest_head_words
from grounding.regions.owlvit import OwlViT
from grounding.regions.store import Regions

NAME = "google/owlvit-base-patch32"
TEXTS = ["a red circle", "a blue square"]


@pytest.fixture(scope="module")
def extracted(scenes):
    detector, image = OwlViT(NAME), read_image(scenes / "flickr30k-images/val-0.jpg")
    return detector, image, detector.extract([image])[0]


def test_the_store_gives_the_logits_and_boxes_of_plain_transformers(extracted):
    detector, image, regions = extracted
    inputs = {**detector.tokenizer(TEXTS, return_tensors="pt"), **detector.processor(images=image, return_tensors="pt")}
    with torch.no_grad():
        plain = detector.network(**inputs)
    torch.testing.assert_close(regions.logits(detector.queries(TEXTS)), plain.logits[0].T, atol=0.02, rtol=0)
    centres, sides = plain.pred_boxes[0].split(2, 1)
    torch.testing.assert_close(regions.boxes, torch.cat([centres - sides / 2, centres + sides / 2], 1).clamp(0, 1))


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs an x86 CPU")
def test_int8_and_keep_stay_close_and_get_their_own_store(extracted):
    detector, image, regions = extracted
    fast = OwlViT(NAME, keep=30, int8=True)
    kept = fast.extract([image])[0]
    assert fast.settings != OwlViT(NAME, keep=30).settings != detector.settings
    assert kept.features.shape == (30, 768)
    assert torch.cdist(kept.boxes[:5], regions.boxes).amin(1).max() < 0.02


def test_each_phrase_gets_its_own_boxes_and_the_box_around_two():
    boxes = torch.tensor([[0.0, 0.1, 0.2, 0.5], [0.6, 0.2, 0.8, 0.9], [0.3, 0.3, 0.4, 0.4], [0.0, 0.1, 0.2, 0.49]])
    regions = Regions(boxes, torch.eye(4).half(), torch.tensor([[1.0, 0.0]] * 4))
    men, ball = torch.tensor([[5.0, 4, 0, 4.5, 0], [0, 1, 5, 0, 0]])
    queries, rule = torch.stack([men, men, ball, ball]).view(2, 2, 5), CandidateRule(1, 1, 0.7, True)
    both = choose_candidates(regions, queries, ball[None], rule)
    assert both.members[:, :2, 0].tolist() == [[0, 2], [2, 1]]
    assert both.boxes[0, 2].tolist() == pytest.approx([0, 0.1, 0.8, 0.9])
    assert both.cues[:, :, 0].masked_fill(~both.mask, -99).argmax(1).tolist() == [0, 0]
    alone = choose_candidates(regions, queries[1:], ball[None], rule)
    torch.testing.assert_close(tuple(alone), tuple(part[1:] for part in both))


def test_head_words():
    assert commonest_head_words(["A Dog", "the big dog", "two t-shirts", "a cat", "dog."]) == ["dog", "cat", "t-shirts"]
