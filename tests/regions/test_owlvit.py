import shutil

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import Owlv2Config, Owlv2ForObjectDetection, Owlv2ImageProcessor

from grounding import GroundingError, Predictor
from grounding.io.images import read_image
from grounding.regions.candidates import CandidateRule, choose_candidates
from grounding.regions.owl import Owl
from grounding.regions.store import Regions
from grounding.regions.tiling import Tiled
from grounding.runs.configuration import compose_settings
from grounding.runs.parts import candidate_rule
from grounding.text.english import commonest_last_words
from tests.support import SMALL_BERT, command, own_data, read_json, write_entities

NAME = "google/owlvit-base-patch32"
TEXTS = ["a red circle", "a blue square"]


@pytest.fixture(scope="module")
def extracted(scenes):
    detector, image = Owl(NAME), read_image(scenes / "flickr30k-images/val-0.jpg")
    return detector, image, detector.extract([image])[0]


def test_the_store_gives_the_logits_and_boxes_of_plain_transformers(extracted):
    detector, image, regions = extracted
    inputs = {**detector.tokenizer(TEXTS, return_tensors="pt"), **detector.processor(images=image, return_tensors="pt")}
    with torch.no_grad():
        plain = detector.network(**inputs)
    torch.testing.assert_close(regions.logits(detector.queries(TEXTS)), plain.logits[0].T, atol=0.02, rtol=0)
    centres, sides = plain.pred_boxes[0].split(2, 1)
    torch.testing.assert_close(regions.boxes, torch.cat([centres - sides / 2, centres + sides / 2], 1).clamp(0, 1))


def test_int8_and_keep_stay_close_and_get_their_own_store(extracted):
    detector, image, regions = extracted
    fast = Owl(NAME, keep=30, int8=True)
    kept = fast.extract([image])[0]
    assert fast.settings != Owl(NAME, keep=30).settings != detector.settings
    assert kept.features.shape == (30, 768)
    assert torch.cdist(kept.boxes[:5], regions.boxes).amin(1).max() < 0.02


def test_each_phrase_gets_its_own_boxes_and_the_box_around_two():
    boxes = torch.tensor([[0.0, 0.1, 0.2, 0.5], [0.6, 0.2, 0.8, 0.9], [0.3, 0.3, 0.4, 0.4], [0.0, 0.1, 0.2, 0.49]])
    regions = Regions(boxes, torch.eye(4).half(), torch.tensor([[1.0, 0.0]] * 4))
    men, ball = torch.tensor([[5.0, 4, 0, 4.5, 0], [0, 1, 5, 0, 0]])
    queries, rule = torch.stack([men, men, ball, ball]).view(2, 2, 5), CandidateRule(1, 1, 0.7, True, False, False)
    both = choose_candidates(regions, queries, ball[None], rule)
    assert both.members[:, :2, 0].tolist() == [[0, 2], [2, 1]]
    assert both.boxes[0, 2].tolist() == pytest.approx([0, 0.1, 0.8, 0.9])
    assert both.cues[:, :, 0].masked_fill(~both.mask, -99).argmax(1).tolist() == [0, 0]
    alone = choose_candidates(regions, queries[1:], ball[None], rule)
    torch.testing.assert_close(tuple(alone), tuple(part[1:] for part in both))


def test_head_words():
    assert commonest_last_words(["A Dog", "the big dog", "two t-shirts", "a cat", "dog."]) == ["dog", "cat", "t-shirts"]


@pytest.fixture(scope="module")
def owlv2(tmp_path_factory):
    """A small random OWLv2, saved as the hub has the real one."""
    folder, tower = (
        tmp_path_factory.mktemp("owlv2"),
        {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
    )
    torch.manual_seed(0)
    config = Owlv2Config(
        text_config=tower, vision_config=tower | {"image_size": 64, "patch_size": 16}, projection_dim=32
    )
    model = Owlv2ForObjectDetection(config).eval()
    for parameter in [*model.box_head.parameters(), *model.class_head.parameters()]:
        torch.nn.init.normal_(parameter, std=0.05)
    processor = Owlv2ImageProcessor(size={"height": 64, "width": 64})
    for part in (model, processor, Owl(NAME).tokenizer):
        part.save_pretrained(folder)
    return folder, model, processor


@pytest.mark.parametrize("size", [(200, 80), (90, 160), (70, 70)])
def test_owlv2_gives_what_transformers_own_post_processing_does(owlv2, scenes, size):
    folder, model, processor = owlv2
    detector, image = Owl(str(folder)), read_image(scenes / "flickr30k-images/val-0.jpg").resize(size)
    regions = detector.extract([image])[0]
    with torch.no_grad():
        plain = model(**detector.tokenizer(TEXTS, return_tensors="pt"), **processor(images=image, return_tensors="pt"))
    (wanted,) = processor.post_process_object_detection(plain, threshold=-1, target_sizes=[size[::-1]])
    frame = torch.tensor(size * 2)
    inside = (wanted["boxes"][:, :2] < frame[:2]).all(1)
    assert inside.all() == (size[0] == size[1])
    torch.testing.assert_close(
        regions.boxes * frame, wanted["boxes"][inside].clamp_min(0).minimum(frame), atol=1e-3, rtol=0
    )
    scores = regions.logits(detector.queries(TEXTS)).amax(0).sigmoid()
    torch.testing.assert_close(scores, wanted["scores"][inside], atol=1e-3, rtol=0)


@pytest.mark.parametrize("group", ["owlv2", "owlvit"])
def test_a_folder_of_owlv2_trains_and_predicts(owlv2, tiny, scenes, tmp_path, group):
    command("train", *tiny, f"regions={group}", f"regions.model={owlv2[0]}", f"output_dir={tmp_path}")
    (phrase,) = Predictor(tmp_path / "checkpoints/best.ckpt").predict(
        scenes / "flickr30k-images/val-0.jpg", ["a circle"]
    )
    assert 0 <= phrase.box[0] < phrase.box[2] <= 160


@pytest.mark.slow
def test_owlv2_shrinks_a_large_photo_before_it_is_padded(owlv2):
    detector, given = Owl(str(owlv2[0])), []
    detector.processor = lambda images, **options: given.append(images[0].shape) or owlv2[2](images, **options)
    assert detector.extract([Image.new("RGB", (6000, 1000))])[0].boxes.max() <= 1
    assert given == [(3, 341, 2048)]


def test_a_long_photo_is_tiled_in_training_as_in_prediction(owlv2, cache, scenes, tmp_path):
    for name in "21":
        root = write_entities(tmp_path, "[/EN#1/other a circle]", [([1], (10, 10, 60, 90))], name, size=(640, 160))
    (root / "train.txt").write_text("2")
    (root / "flickr30k-images").mkdir()
    for name in "12":
        long = read_image(scenes / f"flickr30k-images/val-{name}.jpg").resize((640, 160))
        long.save(root / f"flickr30k-images/{name}.jpg")
    detector = ["regions=owlv2", f"regions.model={owlv2[0]}", "test=false", f"cache_dir={tmp_path}/cache"]
    command("train", *own_data(cache, "flickr30k", root, *detector), f"output_dir={tmp_path}/run")
    entry, _ = tmp_path.glob("cache/regions/*/*.safetensors")
    assert entry.stem.endswith("-tiled") and len(load_file(entry)["boxes"]) > 4
    (phrase,) = Predictor(tmp_path / "run/checkpoints/best.ckpt").predict(root / "flickr30k-images/1.jpg", "[a circle]")
    assert phrase.box == pytest.approx(read_json(tmp_path / "run/val_predictions.json")[0]["boxes"][0][0], abs=0.1)


def test_a_model_with_missing_weights_or_of_another_kind_is_refused(owlv2, tmp_path):
    folder = shutil.copytree(owlv2[0], tmp_path / "cut")
    weights = load_file(folder / "model.safetensors")
    save_file(
        {name: one.clone() for name, one in weights.items() if "box_head" not in name}, folder / "model.safetensors"
    )
    for name, message in ((folder, "lacks 6 of the weights"), (SMALL_BERT, "is a bert model")):
        with pytest.raises(GroundingError, match=message):
            Owl(str(name)).queries(TEXTS)


def test_the_detector_remembers_a_bounded_number_of_queries(owlv2):
    detector = Owl(str(owlv2[0]))
    texts = [f"dog {number}" for number in range(17_000)]
    torch.testing.assert_close(detector.queries(texts)[:2], detector.queries(texts[:2]))
    assert len(detector._queries) == 16_384


def test_tiles_map_back_into_a_long_photo():
    class Middle:
        batch_size = 2

        def extract(self, images):
            return [Regions(torch.tensor([[0.4, 0.2, 0.6, 0.8], [0.5, 0.5, 1, 1]]), torch.zeros(2, 1)) for _ in images]

    wide, tall = (Tiled(Middle()).extract([Image.new("RGB", size)])[0].boxes for size in ((300, 100), (100, 300)))
    # The whole view's two, the middle of each of three tiles, and the one cut box that ends at the photo's own edge.
    expected = [[0.4, 0.6], [0.5, 1], [0.2, 0.3], [0.45, 0.55], [0.7, 0.8], [0.75, 1]]
    torch.testing.assert_close(wide[:, ::2], torch.tensor(expected))
    assert tall[2].tolist() == pytest.approx([0.4, 0.1, 0.6, 0.4])
    assert len(Tiled(Middle()).extract([Image.new("RGB", (200, 100))])[0].boxes) == 2


def test_the_detector_alone_keeps_its_best_box_however_many_it_has():
    corners = torch.rand(3600, 2, generator=torch.Generator().manual_seed(0)) / 2
    # The phrase's best box is the worst for the head word.
    features = torch.linspace(-1, 1, 3600)[:, None].half()
    features[-1] = 2
    regions = Regions(torch.cat([corners, corners + 0.3], 1), features)
    rule = candidate_rule(compose_settings("experiment=zero_shot", "regions=owlv2"))
    found = choose_candidates(regions, torch.tensor([[[1.0, 0]] * 2]), torch.tensor([[-1.0, 0]]), rule)
    assert found.boxes[0, found.cues[0, :, 0].argmax()].equal(regions.boxes[-1])
