import itertools
import shutil

import torch

from grounding.text.chunker import BEGIN, INSIDE, OUTSIDE, Chunker, Words, encode_words
from grounding.text.chunker_file import ChunkerFile
from grounding.text.encoder import TextEncoder
from grounding.text.finder import PhraseFinder
from tests.support import SMALL_BERT, command, things_in


def feature_counts(features, tags):
    """F(y, x), laid out like the chunker's weights, bias and transitions."""
    weights, bias, transitions = (torch.zeros(shape, dtype=torch.float64) for shape in [(2, 3, 3), (3,), (3, 3)])
    for position, tag in enumerate(tags):
        bias[tag] += 1
        for neighbour in range(3):
            if 0 <= position + neighbour - 1 < len(tags):
                weights[:, neighbour, tag] += features[position + neighbour - 1]
    for pair in itertools.pairwise(tags):
        transitions[pair] += 1
    return torch.cat([weights.flatten(), bias, transitions.flatten()])


def test_the_gradient_is_observed_less_expected_feature_counts():
    torch.manual_seed(0)
    chunker, features = Chunker(2).double(), torch.randn(4, 2, dtype=torch.float64)
    weights = torch.randn(30, dtype=torch.float64)
    torch.nn.utils.vector_to_parameters(weights, chunker.parameters())
    observed = (BEGIN, INSIDE, OUTSIDE, BEGIN)
    (-chunker.loss([Words([(0, 1)] * 4, features)], [torch.tensor(observed)])).backward()

    taggings = itertools.product(range(3), repeat=4)
    allowed = [tags for tags in taggings if (OUTSIDE, INSIDE) not in itertools.pairwise((OUTSIDE, *tags))]
    counts = torch.stack([feature_counts(features, tags) for tags in allowed])
    gradient = torch.cat([parameter.grad.flatten() for parameter in chunker.parameters()])
    torch.testing.assert_close(gradient, feature_counts(features, observed) - (counts @ weights).softmax(0) @ counts)


def test_typed_text_splits_as_entities_does():
    caption = "Who's in a t-shirt, \u200b HAT."
    (words,) = encode_words([caption], TextEncoder(SMALL_BERT))
    assert [caption[start:end] for start, end in words.spans] == [
        "Who",
        "'",
        "s",
        "in",
        "a",
        "t-shirt",
        ",",
        "HAT",
        ".",
    ]
    assert words.phrases(words.tags([(0, 3), (9, 18)]).tolist()) == [(0, 3), (9, 18)]


def test_the_command_learns_from_sentences_alone(tmp_path, scenes):
    root = shutil.copytree(scenes, tmp_path / "data", ignore=shutil.ignore_patterns("Annotations", "*.jpg"))
    options = ["--root", root, "--encoder", SMALL_BERT, "--cache-dir", tmp_path, "--epochs", 30]
    output = command("train_chunker", tmp_path / "c.safetensors", *options)
    assert "F1 100.00" in output
    words = encode_words(["a red circle above a blue square"], TextEncoder(SMALL_BERT))
    assert ChunkerFile.load(tmp_path / "c.safetensors").chunker.find(words) == [[(0, 12), (19, 32)]]


def test_the_linker_learns_from_boxes_and_is_used_in_place_of_the_shipped_one(tmp_path, scenes):
    options = ["--root", scenes, "--encoder", SMALL_BERT, "--cache-dir", tmp_path, "--epochs", 60, "--linker"]
    scores = dict(line.rsplit(" ", 1) for line in command("train_chunker", tmp_path / "c", *options).splitlines()[1:])
    assert float(scores["captions: coreference recall"]) > 50 and float(scores["paragraphs: others dropped"]) > 50
    find, text = PhraseFinder(tmp_path / "c"), "The image shows a red circle."
    assert things_in(text, find) == ["a red circle"] and list(find.encoders) == [SMALL_BERT]
