import sys
from pathlib import Path

import pytest
import torch

from grounding import GroundingError
from grounding.crf import reference
from grounding.data.collating import collate, collate_labelled, match_gold
from grounding.data.encoding import EncodedPhoto, encode_text
from grounding.data.listing import chained
from grounding.model import PaperLoss, Scores, SoftLabelLoss
from grounding.model.decoding import answer
from grounding.model.emissions import BilinearEmissions, GatedEmissions
from grounding.model.extensions.instances import Instances
from grounding.model.extensions.presence import presence_loss
from grounding.model.network import build_grounder
from grounding.model.pins import FREE
from grounding.model.ranking import Decoding
from grounding.model.standardised import StandardisedLinear, calibrate
from grounding.model.targets import HardTargets, SoftTargets, targets_for
from grounding.model.transitions import AdditiveTransitions, GeometricTransitions
from grounding.regions.candidates import CandidateRule, choose_candidates, every_region
from grounding.regions.cues import CUES
from grounding.regions.store import Regions
from grounding.structures.boxes import apply_offsets
from grounding.structures.records import Caption, Photo, Phrase
from grounding.text.encoder import Bert, TextEncoder
from grounding.text.spans import context_spans
from grounding.training import GroundingDataModule, GroundingModule, compose_settings
from tests.support import SMALL_BERT

HIT, NOWHERE = ((0, 0, 50, 50),), ((98, 98, 99, 99),)


def decoding(decoder="viterbi", voting=True, voting_iou=0.5, absent_below=0):
    return Decoding(decoder, voting, voting_iou, absent_below, null_label=False)


def decode(batch, scores, decoder, voting):
    return answer(batch, scores, decoding(decoder, voting))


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
        return EncodedPhoto(photo, text, stored.features, every_region(stored, len(text.spans)))

    return build


def trainable(one, protocol="merged"):
    return collate_labelled([one], protocol).trainable()


def untrained(sizes, architecture, **shape):
    width, ours = shape["width"], architecture == "default"

    def emissions():
        return GatedEmissions(sizes, width, 1) if ours else BilinearEmissions(width, 0.0)

    def transitions(fused_size, context_size):
        return (
            GeometricTransitions(fused_size, context_size, width) if ours else AdditiveTransitions(sizes, context_size)
        )

    return build_grounder(
        sizes, emissions, transitions, encoders=architecture, reads_caption=ours, instances=ours, **shape
    )


def network(example, architecture="default", **options):
    shape = {"width": 16, "dropout": 0.0, "chain": True, "context": "mlrg", "regression": True} | options
    model = untrained(example.sizes, architecture, **shape)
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
    batch = trainable(one)[0]
    ((start, end),) = context_spans(batch, batch.edges(), "m")[0]
    assert encoder.tokenizer.decode(batch.text.tokens[start:end]) == "holds a pin near"
    assert len(collate([one]).captions) == 3


@pytest.mark.parametrize("architecture", ["default", "paper"])
@pytest.mark.parametrize("phrases", [[("a man", HIT)], [("a man", HIT), ("his dog", HIT)]], ids=["one", "adjacent"])
def test_every_parameter_gets_a_finite_gradient(example, architecture, phrases):
    one = example("a man his dog", phrases)
    model = network(one, architecture, bert=Bert(SMALL_BERT))
    assert model.bert.network.training
    batch, gold = trainable(one)
    SoftLabelLoss(10, 1)(batch, model(batch), gold, SoftTargets()(gold.iou))["total"].backward()
    # With no edge, the paper's τ is never computed.
    idle = "transitions." if (architecture, len(phrases)) == ("paper", 1) else "nothing"
    gradients = {name: value.grad for name, value in model.named_parameters() if not name.startswith(idle)}
    assert [name for name, one in gradients.items() if one is None or not one.isfinite().all()] == []


def test_one_phrase_costs_the_plain_softmax_kl_and_the_label_rule_leaves_regression_alone(example):
    one = example("a man", [("a man", HIT)], regions=100)
    batch, gold = trainable(one)
    scores = network(one)(batch)
    soft, hard = (SoftLabelLoss(10, 1)(batch, scores, gold, rule(gold.iou)) for rule in (SoftTargets(), HardTargets()))
    expected = torch.nn.functional.kl_div(scores.emissions.log_softmax(1), SoftTargets()(gold.iou), reduction="sum")
    torch.testing.assert_close(soft["labels"], expected)
    assert soft["regression"] == hard["regression"] and soft["labels"] != hard["labels"]


def test_with_our_additions_off_the_loss_is_the_papers(example):
    batch, gold = trainable(one := example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=30))
    arguments = batch, network(one, "paper")(batch), gold, SoftTargets()(gold.iou)
    assert SoftLabelLoss(10, 1)(*arguments) == PaperLoss(10, 1)(*arguments)


@pytest.mark.parametrize(
    ("regressed", "rule", "all_hits"),
    [
        ("hits", HardTargets, True),
        ("best", SoftTargets, False),
        ("targets", HardTargets, False),
        ("targets", SoftTargets, True),
    ],
)
def test_which_candidates_are_regressed(example, regressed, rule, all_hits):
    batch, gold = trainable(example("a man", [("a man", ((20, 20, 70, 70),))], regions=30))
    scores = Scores(torch.zeros(1, 30), offsets=torch.zeros(1, 30, 4, requires_grad=True))
    PaperLoss(10, 1, regressed)(batch, scores, gold, rule()(gold.iou))["total"].backward()
    hits = gold.iou[0] >= 0.5
    assert hits.sum() > 1 and torch.equal(
        scores.offsets.grad[0].any(1), hits if all_hits else gold.iou[0] == gold.iou.max()
    )


def test_targets():
    iou = torch.tensor([[0.5, 0.49, 0.75, 0.0]])
    assert SoftTargets()(iou)[0].tolist() == pytest.approx([0.4, 0, 0.6, 0])
    assert HardTargets()(iou).tolist() == [[0, 0, 1, 0]]


def test_any_box_targets_aim_at_each_box_and_merged_at_their_union(example):
    one = example("two men", [("two men", ((2, 2, 52, 52), (90, 90, 100, 100)))])
    assert trainable(one, "any")[1].iou[0, 0] == pytest.approx(1)
    assert len(trainable(one)[1].iou) == 0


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


@pytest.mark.parametrize(("text", "words"), [("a \u200b dog", "\u200b"), ("so," * 300 + " a dog", "a dog")], ids="ab")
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


@pytest.mark.parametrize(("voting_iou", "right"), [(0.5, 0.4), (0.35, 0.55)])
def test_a_looser_neighbour_moves_the_box_and_keeps_its_own_rank(example, voting_iou, right):
    batch = collate([example("a man", [("a man", HIT)], regions=3)])
    boxes = torch.tensor([[[0, 0, 0.4, 0.4], [0.6, 0.6, 1, 1], [0, 0, 1, 0.4]]])
    batch = batch._replace(candidates=batch.candidates._replace(boxes=boxes))
    scores = Scores(torch.tensor([[0.45, 0.4, 0.15]]).log())
    (ranking,) = answer(batch, scores, decoding(voting_iou=voting_iou))
    assert ranking.probabilities == pytest.approx([0.45, 0.4, 0.15])
    assert ranking.boxes == [pytest.approx(box) for box in ([0, 0, right, 0.4], [0.6, 0.6, 1, 1], [0, 0, 1, 0.4])]


def test_regression_aims_at_the_offsets_that_turn_a_candidate_into_its_gold_box(example):
    batch, gold = trainable(example("a man", [("a man", ((0, 0, 60, 45),))], regions=30))
    scores = Scores(torch.zeros(1, 30), offsets=torch.zeros(1, 30, 4, requires_grad=True))
    optimizer = torch.optim.Adam([scores.offsets], 0.01)
    for _ in range(150):
        optimizer.zero_grad()
        SoftLabelLoss(10, 1)(batch, scores, gold, SoftTargets()(gold.iou))["total"].backward()
        optimizer.step()
    good = gold.iou[0] >= 0.5
    assert 0 < good.sum() < 30 and not scores.offsets[0, ~good].any()
    moved = apply_offsets(batch.candidates.boxes, scores.offsets)[0, good]
    torch.testing.assert_close(moved, torch.tensor([0, 0, 0.6, 0.45]).expand_as(moved), atol=0.005, rtol=0)
    assert decode(batch, scores, "viterbi", voting=False)[0].boxes[0] == pytest.approx([0, 0, 0.6, 0.45], abs=0.005)


@pytest.mark.parametrize(("protocol", "gold_boxes"), [("merged", HIT), ("any", (*HIT, (60, 60, 100, 90)))])
def test_the_voting_loss_scores_the_mean_of_the_candidates_near_one_gold_box(example, protocol, gold_boxes):
    one = example("a man", [("a man", gold_boxes)], regions=3)
    boxes = torch.tensor([[[0, 0, 0.4, 0.5], [0.6, 0.6, 1, 1], [0, 0, 0.5 / 3, 0.5]]])
    batch, gold = trainable(one._replace(candidates=one.candidates._replace(boxes=boxes)), protocol)
    scores = Scores(torch.tensor([[0.3, 0.6, 0.1]]).log())
    terms = SoftLabelLoss(10, 1, voting_weight=5)(batch, scores, gold, SoftTargets()(gold.iou))
    assert terms["voting"].item() == pytest.approx(1 - (0.75 * 0.4 + 0.25 * 0.5 / 3) / 0.5, abs=1e-5)
    torch.testing.assert_close(terms["total"], terms["labels"] + 5 * terms["voting"])


def test_the_loss_is_its_weighted_terms(example):
    batch, gold = trainable(one := example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=30))
    scores, q = network(one)(batch), SoftTargets()(gold.iou)
    terms = SoftLabelLoss(3, 1)(batch, scores, gold, q)
    torch.testing.assert_close(terms["total"], terms["labels"] + 3 * terms["regression"] + terms["instances"])
    torch.testing.assert_close(terms["labels"], reference.soft_label_loss(scores.emissions, scores.transitions, q) / 2)


def test_a_target_rule_is_checked_kept_off_the_padding_and_given_the_boxes_that_it_names(example):
    batch, gold = trainable(example("a man", [("a man", HIT)], regions=3))
    gold = gold._replace(iou=torch.tensor([[0.5, 1.0, 0.0]]))
    candidates = batch.candidates._replace(mask=torch.tensor([[True, True, False]]))
    assert targets_for(lambda iou: torch.full_like(iou, 1 / 3), gold, candidates).tolist() == [[0.5, 0.5, 0]]
    assert SoftTargets(power=2)(gold.iou)[0].tolist() == pytest.approx([0.2, 0.8, 0])
    for rule, message in ((lambda iou: iou, "sum to one"), (lambda iou: iou[0], "shape of iou")):
        with pytest.raises(GroundingError, match=message):
            targets_for(rule, gold, candidates)

    def nearest(iou, boxes, gold_boxes):
        return (-1e3 * (boxes - gold_boxes).abs().sum(2)).softmax(1)

    assert targets_for(nearest, gold, candidates)[0].tolist() == pytest.approx([1, 0, 0])


@pytest.mark.parametrize(
    ("context", "parts"), [("m", ["with"]), ("mlrg", ["with", "a man", "a dog", "[CLS] a man with a dog [SEP]"])]
)
def test_each_context_is_the_words_that_it_names(example, encoder, context, parts):
    batch = collate([example("a cat", [("a cat", HIT)]), example("a man with a dog", [("a man", HIT), ("a dog", HIT)])])
    (spans,) = context_spans(batch, batch.edges(), context)
    assert [encoder.tokenizer.decode(batch.text.tokens[start:end]) for start, end in spans] == parts


def test_a_network_that_reads_the_caption_sees_words_outside_the_phrase(example):
    one = example("a man on the left", [("a man", HIT)])
    batch, model = collate([one]), network(one).eval()
    changed = batch._replace(text=batch.text._replace(states=batch.text.states.index_fill(0, torch.tensor([5]), 1)))
    assert not torch.allclose(model(batch).emissions, model(changed).emissions)
    model.phrases.attention = None
    assert torch.equal(model(batch).emissions, model(changed).emissions)


THINGS = [[0, 0, 0.3, 0.5], [0.02, 0, 0.3, 0.5], [0.5, 0, 0.82, 0.5], [0, 0, 0.8, 0.5], [0.1, 0.7, 0.3, 0.9]]


def test_the_instance_head_learns_each_gold_box_and_how_many_there_are(example):
    one = example("two men or a man", [("two men", ((0, 0, 30, 50), (50, 0, 80, 50))), ("a man", ((0, 0, 30, 50),))], 5)
    one = one._replace(candidates=one.candidates._replace(boxes=torch.tensor(THINGS).expand(2, -1, -1)))
    batch, gold = trainable(one)
    free = [torch.zeros(shape, requires_grad=True) for shape in ((2, 5), (2, 5), (2, 5, 4), (2,))]
    scores, optimizer = Scores(free[0]).with_extra("instances", Instances(*free[1:])), torch.optim.Adam(free, 0.02)
    for _ in range(200):
        optimizer.zero_grad()
        SoftLabelLoss(10, 1)(batch, scores, gold, SoftTargets()(gold.iou))["total"].backward()
        optimizer.step()
    two, single = decode(batch, scores, "viterbi", voting=True)
    assert sorted(box for box, _ in two.instances) == [
        pytest.approx(box, abs=0.005) for box in ([0, 0, 0.3, 0.5], [0.5, 0, 0.8, 0.5])
    ]
    assert two.boxes[0] == pytest.approx([0, 0, 0.8, 0.5], abs=0.005) and two.ranked("merged") == two.boxes
    assert two.ranked("any")[0] == two.instances[0][0]
    assert single.instances == [(single.boxes[0], single.probabilities[0])]


def test_instances_are_distinct_likely_and_within_the_decoded_box(example):
    batch = collate([example("two men", [("two men", HIT)], regions=5)])
    batch = batch._replace(candidates=batch.candidates._replace(boxes=torch.tensor([THINGS])))
    emissions, instances = torch.tensor([[0.0, 0, 0, 9, 0]]), torch.tensor([[0.8, 0.8, 0.9, 0.1, 0.95]]).logit()
    (ranking,) = decode(
        batch,
        Scores(emissions).with_extra("instances", Instances(instances, None, torch.ones(1))),
        "viterbi",
        voting=False,
    )
    assert ranking.instances == [
        (pytest.approx(THINGS[2]), pytest.approx(0.9)),
        (pytest.approx([0.01, 0, 0.3, 0.5]), pytest.approx(0.8)),
    ]
    assert ranking.boxes[0] == pytest.approx([0, 0, 0.82, 0.5])


def test_present_and_absent_phrases_weigh_alike():
    logits = torch.zeros(4, requires_grad=True)
    presence_loss(logits, torch.tensor([True, False, False, False])).backward()
    assert logits.grad.tolist() == pytest.approx([0.25, -1 / 12, -1 / 12, -1 / 12])


def test_a_pin_gives_the_exact_conditional(example):
    batch = collate([example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=2)])
    scores = Scores(torch.tensor([[0.0, -50], [0, 0]]), torch.tensor([[[0.9, 0.1], [0.2, 0.6]]]).log())
    free, pinned = (answer(batch, scores, decoding(voting=False), pins)[1] for pins in (None, torch.tensor([1, FREE])))
    assert free.probabilities == pytest.approx([0.9, 0.1]) and pinned.probabilities == pytest.approx([0.75, 0.25])
    assert pinned.boxes[0] == free.boxes[1]


def test_calibration_standardises_each_input():
    torch.manual_seed(0)
    layer, sample = StandardisedLinear(3, 3), torch.randn(500, 3) * 40 + 1000
    layer.weight.data, layer.bias.data = torch.eye(3), torch.zeros(3)
    calibrate(layer, sample)
    spread, mean = torch.std_mean(layer(sample), 0)
    assert mean.abs().max() < 1e-3 and spread.tolist() == pytest.approx([1 / 1.1] * 3, abs=0.02)


def test_an_untrained_network_scores_as_the_detector_and_each_cue_has_a_name(example):
    one = example("a man", [("a man", HIT)])
    regions = Regions(one.candidates.boxes[0], one.features)
    queries = torch.randn(1, 3, 7)
    candidates = choose_candidates(regions, queries, queries[0], CandidateRule(4, 2, 0.9, True, True, False))
    one = one._replace(candidates=candidates)
    model = untrained(one.sizes, "default", width=8, dropout=0, chain=True, context="m", regression=True)
    named = dict(zip(CUES, candidates.cues[0, 0].tolist(), strict=True))
    assert named["logit"] == named["best_logit"] == pytest.approx(regions.logits(queries[:, 0]).max().item())
    assert named["has_description"] == 1 and candidates.cues[0, -1, CUES.index("is_whole_image")] == 1
    learnt = (model(collate([one])).emissions - candidates.cues[:, :, 0])[candidates.mask]
    torch.testing.assert_close(learnt, learnt[:1].expand_as(learnt))


def test_regression_is_smooth_l1_at_its_beta(example):
    batch, gold = trainable(example("a man", [("a man", ((2, 2, 52, 52),))], regions=1))
    offsets = torch.full((1, 1, 4), 0.2)
    losses = [SoftLabelLoss(1, beta).regression(batch, offsets, gold.iou, gold.boxes).item() for beta in (0.1, 1)]
    assert losses == pytest.approx([0.2 - 0.05, 0.2**2 / 2], abs=1e-5)


def test_tau_is_indexed_previous_next_and_reads_each_phrases_own_candidates(example):
    batch = collate([example("a man with a dog", [("a man", HIT), ("a dog", HIT)], regions=5)])
    batch = batch._replace(candidates=batch.candidates._replace(boxes=torch.tensor([THINGS, THINGS[::-1]])))
    torch.manual_seed(0)
    layer, fused = GeometricTransitions(3, 0, 4), torch.randn(2, 5, 3)
    torch.nn.init.normal_(layer.weights.bias)

    def tau(boxes, fused):
        changed = batch._replace(candidates=batch.candidates._replace(boxes=boxes))
        return layer(changed, fused, torch.zeros(1, 0), batch.edges())[0]

    boxes = batch.candidates.boxes
    for phrase in (0, 1):
        moved, restyled = boxes.clone(), fused.clone()
        moved[phrase, 2] += 0.05
        restyled[phrase, 2] += 1
        for changed in (tau(moved, fused), tau(boxes, restyled)):
            assert (changed != tau(boxes, fused)).nonzero()[:, phrase].tolist() == [2] * 5


def test_a_group_looks_like_both_of_its_members(example):
    batch = collate([one := example("two men", [("two men", HIT)], regions=3)])
    members = torch.tensor([[[0, 0], [1, 1], [0, 1]]])
    first, second, group = network(one).regions(batch._replace(candidates=batch.candidates._replace(members=members)))[
        0
    ]
    torch.testing.assert_close(group, (first + second) / 2)


def test_padding_is_never_a_target_or_an_answer_and_a_near_miss_is_not_trained(example):
    one = example("a man or a pin", [("a man", ((2, 2, 52, 52),)), ("a pin", ((2, 2, 52, 22),))], regions=1)
    assert trainable(one)[1].iou.tolist() == [[pytest.approx(1)]]
    padded = one.candidates._replace(mask=torch.zeros_like(one.candidates.mask))
    assert not match_gold([one.photo], padded, "merged").iou.any()
    both = collate([one, example("a cat", [("a cat", HIT)], regions=3)])
    assert network(one)(both).emissions[0, 1:].isneginf().all()


@pytest.mark.parametrize(("model", "is_plain"), [("paper_small", True), ("default", False)])
def test_the_papers_model_runs_no_extension(tiny, model, is_plain):
    data, ran = GroundingDataModule(compose_settings(*tiny, f"model={model}", "test=false")), set()
    module = GroundingModule.for_data(data)
    item = collate_labelled([data.splits["val"][0]], "merged")
    sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
    try:
        module.losses(item)["total"].backward()
        module.validation_step(item)
    finally:
        sys.setprofile(None)
    assert (not any("extensions" in Path(file).parts for file in ran)) == is_plain
