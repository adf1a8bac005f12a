import pytest
import torch
from PIL import Image

from grounding.regions.colours import COLOUR_CUES, colour_cues, colour_table


@pytest.mark.parametrize(
    ("paint", "word", "colour"),
    [
        ("#d02020", "crimson", "red"),
        ("#202860", "navy", "blue"),
        ("#101010", "black", "black"),
        ("#888888", "gray", "grey"),
        ("#f0f0f0", "white", "white"),
        ("#6b4423", "brown", "brown"),
        ("#ffb0c8", "pink", "pink"),
        ("#f5d800", "gold", "yellow"),
    ],
)
def test_a_box_matches_the_colour_that_its_phrase_names(paint, word, colour):
    photo = Image.new("RGB", (300, 120), "#20a030")
    photo.paste(paint, (150, 0, 300, 60))
    boxes = torch.tensor([[0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0, 0, 1, 0.5], [1, 1, 1, 1]]).expand(3, -1, -1)
    found = colour_cues(colour_table(photo), boxes, [f"a {word} hat", f"a man in a {word}-striped hat", "a hat"])
    cues = dict(zip(COLOUR_CUES, found.unbind(2), strict=True))
    shares = pytest.approx([1, 0, 0.5**0.5, 0])
    assert cues[f"{colour}_inside"][2].tolist() == cues["thing_colour_inside"][0].tolist() == shares
    assert cues["description_colour_torso"][1].tolist() == shares
    assert cues["thing_names_a_colour"][:, 0].tolist() == [1, 0, 0] and not cues["thing_colour_inside"][1:].any()
