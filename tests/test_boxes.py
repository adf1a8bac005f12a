import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grounding.structures.boxes import apply_offsets, enclosing, encode_offsets, iou, overlaps, pair_features

boxes = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height), *[st.integers(0, 30)] * 2, *[st.integers(1, 30)] * 2
)


def pixels(box):
    return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}


@given(boxes, boxes)
def test_overlaps_agree_with_counting_pixels(first, second):
    a, b = pixels(first), pixels(second)
    tensors = torch.tensor([[first], [second]], dtype=torch.float64)
    expected = [len(a & b) / len(a | b), len(a & b) / len(a), len(a & b) / len(b)]
    assert [value.item() for value in overlaps(*tensors)] == pytest.approx(expected)
    assert iou(*tensors).item() == pytest.approx(expected[0])
    assert pixels(enclosing([first, second])) >= a | b


@given(boxes, boxes, st.sampled_from([60, 500, 5000]))
def test_offsets_are_exact_inverses_on_small_boxes_too(source, target, side):
    source, target = torch.tensor([source, target], dtype=torch.float64) / side
    torch.testing.assert_close(apply_offsets(source, encode_offsets(source, target)), target, atol=1e-12, rtol=0)


def test_empty_boxes_give_no_nan():
    empty = torch.zeros(1, 2, 4)
    assert iou(empty, empty).sum() == 0
    assert pair_features(empty, empty).isfinite().all()


def test_geometry_stays_in_float32_under_autocast():
    box = torch.tensor([[[0.0, 0, 333, 375]]])
    with torch.autocast("cpu", torch.bfloat16):
        assert apply_offsets(box, torch.zeros(1, 1, 4, dtype=torch.bfloat16)).tolist() == [[[0, 0, 333, 375]]]
        assert iou(box, torch.tensor([[[0.0, 0, 500, 375]]])).item() == pytest.approx(0.666, abs=1e-6)
        assert pair_features(box, box).dtype == torch.float32
