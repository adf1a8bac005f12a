import pytest
import torch

from grounding import GroundingError
from grounding.data.batching import collate, collate_for_training
from grounding.data.examples import Example, chained, encode_text
from grounding.data.records import Caption, Photo, Phrase
from grounding.model.decoding import decode
from grounding.model.grounder import Grounder, Scores
from grounding.model.objective import Objective
from grounding.model.phrases import context_spans
from grounding.model.targets import hard_targets, soft_targets
from grounding.model.text import Bert, TextEncoder
from grounding.regions.candidates import every_region
from grounding.regions.store import Regions
from tests.support import SMALL_BERT

HIT, NOWHERE = ((0, 0, 50, 50),), ((98, 98, 99, 99),)


@pytest.fixture(scope="module")
def encoder():
    return TextEncoder(SMALL_BERT)


@pytest.fixture(scope="module")
def example(encoder):
    def build(text, phrases, regions=10):
        phrases = tuple(Phrase((text.index(words), text.index(words) + len(words)), boxes) for words, boxes in phrases)
        photo = chained(Photo("1", "1.jpg", 100, 100, (Caption(0, text, phrases),)))
        torch.manual_seed(regions)
        corners = torch.rand(regions, 2) * 0.4
        corners[0] = 0.02
        stored = Regions(torch.cat([corners, corners + 0.5], 1), torch.randn(regions, 6).half())
        text = encode_text([photo], encoder, True)[0]
        return Example(photo, text, stored.features, every_region(stored, len(text.spans)))

    return build


def network(example, architecture="default", **options):
    shape = {"width": 16, "dropout": 0.0, "attention_layers": 1, "chain": True, "context": "mlrg", "regression": True}
    model = Grounder(example.sizes, architecture=architecture, **shape | options)
    for name, parameter in model.named_parameters():
        if not name.startswith("bert."):
            torch.nn.init.normal_(parameter, std=0.1)
    return model


@pytest.mark.parametrize("architecture", ["default", "paper"])
def test_a_caption_gets_the_same_answer_alone_as_in_a_batch(example, architecture):
    few = example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=4)
    many = example("two cats on a mat by a door", [("two cats", HIT), ("a mat", HIT), ("a door", HIT)], regions=100)
    model = network(few, architecture).eval()
    alone, together = (
        decode(batch, model(batch), "viterbi", voting=False) for batch in (collate([few]), collate([many, few]))
    )
    assert [len(ranking.boxes) for ranking in together] == [10, 10, 10, 4, 4]
    for first, second in zip(alone, together[3:], strict=True):
        torch.testing.assert_close(torch.tensor(first.boxes), torch.tensor(second.boxes))
        assert first.probabilities == pytest.approx(second.probabilities, abs=1e-5)


def test_an_unreachable_phrase_leaves_the_training_chain_only(example, encoder):
    one = example("a man holds a pin near a dog", [("a man", HIT), ("a pin", NOWHERE), ("a dog", HIT)])
    batch = collate_for_training([one], "merged").batch
    ((start, end),) = context_spans(batch, batch.edges(), "m")[0]
    assert encoder.tokenizer.decode(batch.text.tokens[start:end]) == "holds a pin near"
    assert len(collate([one]).captions) == 3


@pytest.mark.parametrize("architecture", ["default", "paper"])
@pytest.mark.parametrize("phrases", [[("a man", HIT)], [("a man", HIT), ("his dog", HIT)]], ids=["one", "adjacent"])
def test_every_parameter_gets_a_finite_gradient(example, architecture, phrases):
    one = example("a man his dog", phrases)
    model = network(one, architecture, bert=Bert(SMALL_BERT))
    assert model.bert.network.training
    batch, gold, _ = collate_for_training([one], "merged")
    Objective("soft", 10, 1)(batch, model(batch), gold).total.backward()
    assert [
        name for name, value in model.named_parameters() if value.grad is None or not value.grad.isfinite().all()
    ] == []


def test_one_phrase_costs_the_plain_softmax_kl_and_the_label_rule_leaves_regression_alone(example):
    one = example("a man", [("a man", HIT)], regions=100)
    batch, gold, _ = collate_for_training([one], "merged")
    scores = network(one)(batch)
    soft, hard = (Objective(labels, 10, 1)(batch, scores, gold) for labels in ("soft", "hard"))
    expected = torch.nn.functional.kl_div(scores.emissions.log_softmax(1), soft_targets(gold.iou, 0.5), reduction="sum")
    torch.testing.assert_close(soft.labels, expected)
    assert soft.regression == hard.regression and soft.labels != hard.labels


def test_targets():
    iou = torch.tensor([[0.5, 0.49, 0.75, 0.0]])
    assert soft_targets(iou, 0.5)[0].tolist() == pytest.approx([0.4, 0, 0.6, 0])
    assert hard_targets(iou).tolist() == [[0, 0, 1, 0]]


def test_any_box_targets_aim_at_each_box_and_merged_at_their_union(example):
    one = example("two men", [("two men", ((2, 2, 52, 52), (90, 90, 100, 100)))])
    assert collate_for_training([one], "any").gold.iou[0, 0] == pytest.approx(1)
    assert len(collate_for_training([one], "merged").gold.iou) == 0


def test_viterbi_and_smoothing_differ_and_the_decoded_box_comes_first(example):
    batch = collate([example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=2)])
    scores = Scores(torch.zeros(2, 2), torch.tensor([[[0.4, 0.0], [0.3, 0.3]]]).log())
    assert decode(batch, scores, "viterbi", voting=False)[0].probabilities == pytest.approx([0.4, 0.6])
    assert decode(batch, scores, "smoothing", voting=False)[0].probabilities == pytest.approx([0.6, 0.4])


def test_phrases_align_by_offsets(example, encoder):
    text = example("two t-shirts at\u200b a café [SEP]", [("t-shirts", HIT), ("a café", HIT)]).text
    pieces = [encoder.tokenizer.convert_ids_to_tokens(text.tokens[start:end]) for start, end in text.spans]
    assert pieces == [["t", "-", "shirts"], ["a", "cafe"]]
    assert text.tokens.tolist().count(encoder.tokenizer.sep_token_id) == 1


@pytest.mark.parametrize(("text", "words"), [("a \u200b dog", "\u200b"), ("so, " * 300 + "a dog", "a dog")], ids="ab")
def test_a_phrase_with_no_token_is_named(example, text, words):
    with pytest.raises(GroundingError, match="has no word piece") as error:
        example(text, [(words, HIT)])
    assert repr(words) in str(error.value)


def test_near_duplicates_vote(example):
    batch = collate([example("a man", [("a man", HIT)], regions=3)])
    boxes = torch.tensor([[[0, 0, 0.4, 0.4], [0.6, 0.6, 1, 1], [0, 0, 0.5, 0.4]]])
    batch = batch._replace(candidates=batch.candidates._replace(boxes=boxes))
    (ranking,) = decode(batch, Scores(torch.tensor([[0.45, 0.4, 0.15]]).log()), "viterbi", voting=True)
    assert ranking.probabilities == pytest.approx([0.6, 0.4])
    assert ranking.boxes == [pytest.approx([0, 0, 0.425, 0.4]), pytest.approx([0.6, 0.6, 1, 1])]
