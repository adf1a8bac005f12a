"""The presence head looks hardest at the box that the detector believes in."""

import torch

from grounding.model.extensions.presence import PresenceHead
from grounding.regions.cues import CUES, LOGIT
from grounding.runs.migrations import stored_weights
from grounding.structures.batch import Batch, Candidates, InputSizes

SIZES = InputSizes(text=0, features=8, cues=len(CUES), queries=9)


def batch_with(rows):
    """One phrase whose candidates are these of a likely region, an unlikely one, and padding."""
    chance = torch.Generator().manual_seed(0)
    cues = torch.zeros(3, SIZES.cues)
    cues[:, LOGIT] = torch.tensor([0.0, -8.0, 5.0])
    rows = torch.tensor([rows])
    boxes = torch.tensor([0.1, 0.1, 0.5, 0.5]).expand(*rows.shape, 4)
    members = rows[:, :, None].expand(-1, -1, 2)
    candidates = Candidates(boxes, members, rows < 2, cues[rows], torch.randn(1, SIZES.queries, generator=chance))
    return Batch(None, torch.randn(3, SIZES.features, generator=chance), candidates, None, None)


def head():
    torch.manual_seed(0)
    return PresenceHead(SIZES, dropout=0)


def test_more_unlikely_boxes_and_padding_change_nothing():
    presence = head()
    torch.testing.assert_close(presence(batch_with([0, 1, 1, 1, 2])), presence(batch_with([0, 1])))


def test_a_head_of_version_4_still_weighs_its_candidates_alike():
    stored = {f"presence.{name}": weight for name, weight in head().state_dict().items() if name != "sharpness"}
    presence = head()
    weights = stored_weights(stored, 4)
    presence.load_state_dict({name.removeprefix("members.0.presence."): one for name, one in weights.items()})
    even = presence(batch_with([0, 1]))
    torch.testing.assert_close(presence(batch_with([0, 0, 1, 1, 2])), even)
    assert (presence(batch_with([0, 1, 1, 1])) - even).abs() > 1e-3
