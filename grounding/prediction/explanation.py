"""Why each phrase got its box: the numbers, and a picture of them."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from grounding.model.explaining import Contender, contenders, neighbours
from grounding.model.ranking import Reasons
from grounding.prediction.answers import PRESENT, GroundedPhrase
from grounding.prediction.picture import COLOURS
from grounding.structures.boxes import HIT_IOU, Box, in_pixels, iou

_COLUMNS = {
    "probability": "probability",
    "emission": "ε",
    "from_previous": "τ before",
    "to_next": "τ after",
    "target": "q",
}
_LEGEND = (
    "Solid box: the answer. Dashed: other places.   ε: how well a box fits the phrase's own words.   "
    "τ: how well it fits the boxes of the phrases that it is tied to.   q: its share of the training target."
)
_MOST_ROWS = 12


@dataclass(frozen=True)
class ExplainedPhrase:
    """One phrase's K candidates.

    Attributes:
        candidates: their boxes in pixels, after regression.
        emissions, marginals: [K] ε and p.
        targets: [K] q, if a gold box was given and some candidate hits it.
        previous: the number of the earlier phrase that τ ties it to, if there is one.
        transitions: τ from that phrase, as [its K, K].
        chosen: the decoded candidate.
        chosen_alone: the one that ε would choose without the chain.
        changed_by_chain: those two are different things, and not near-duplicates.
        decided_by: if so, the words of the neighbour whose τ did most for the change.
        same_as: for a pronoun or a second mention, the words of the phrase whose answer it has taken.
        contenders: the few that matter, with τ to the neighbours' decoded boxes.
    """

    phrase: GroundedPhrase
    candidates: list[Box]
    emissions: Tensor
    marginals: Tensor
    targets: Tensor | None
    previous: int | None
    transitions: Tensor | None
    chosen: int
    chosen_alone: int
    changed_by_chain: bool
    contenders: list[Contender]
    decided_by: str | None = None
    same_as: str | None = None

    @property
    def summary(self) -> str:
        """Why the phrase has its box, in one plain sentence."""
        text, chance = f"“{_short(self)}”", f"{self.phrase.probability:.0%}"
        if self.phrase.present == 0 or (
            self.phrase.present == self.phrase.probability == 1 and not self.phrase.alternatives
        ):
            return f"{text} is {'here' if self.phrase.present else 'left out'} because you said so."
        if self.phrase.present < PRESENT:
            return f"{text} is probably not in the photo: the chance that it is there is {self.phrase.present:.0%}."
        if self.same_as:
            return f"{text} has this box because it stands for “{' '.join(self.same_as.split())[:32]}”."
        count = len(self.phrase.instances)
        box = "this box" if count < 2 else f"the box around these {count}"
        if self.changed_by_chain:
            neighbour = f"“{' '.join(self.decided_by.split())[:32]}”" if self.decided_by else "the words around it"
            return f"{text} alone would fit another box better, but {box} suits {neighbour} ({chance})."
        return f"{text} is here because {box} fits its words best ({chance})."

    def shown(self) -> list[dict[str, Any]]:
        """One contender for each place, with the `probability` of all the near-duplicates there."""
        boxes, rows, taken = torch.tensor(self.candidates), [], torch.zeros(len(self.candidates), dtype=torch.bool)
        for one in self.contenders:
            if not taken[one.column]:
                own = (iou(boxes[[one.column]], boxes)[0] >= HIT_IOU) & ~taken
                probability = self.phrase.probability if one.decoded else float(self.marginals[own].sum())
                target = None if self.targets is None else float(self.targets[own].sum())
                rows.append(
                    one._asdict()
                    | {"box": self.phrase.box if one.decoded else one.box, "probability": probability, "target": target}
                )
                taken |= own
        return rows

    def as_json(self) -> dict[str, Any]:
        """A pin forbids the other candidates, whose ε of -inf becomes null."""
        fields = {name: value.tolist() if isinstance(value, Tensor) else value for name, value in vars(self).items()}
        return fields | {
            "summary": self.summary,
            "phrase": self.phrase.as_json(),
            "emissions": [value if value > -float("inf") else None for value in fields["emissions"]],
            "contenders": [one._asdict() for one in self.contenders],
        }


@dataclass(frozen=True)
class Explanation:
    photo: Image.Image
    phrases: list[ExplainedPhrase]

    @classmethod
    def of(
        cls, photo: Image.Image, phrases: Sequence[GroundedPhrase], reasons: Sequence[tuple[Reasons, Tensor | None]]
    ) -> "Explanation":
        """`reasons` has each phrase's with its q."""
        explained, chain = [], [own for own, _ in reasons]
        for row, (phrase, (own, target)) in enumerate(zip(phrases, reasons, strict=True)):
            alone = int(own.emissions.argmax())
            is_changed = alone != own.chosen and float(iou(own.boxes[[alone]], own.boxes[[own.chosen]])) < HIT_IOU
            shown = contenders(chain, row, target, photo.size)
            neighbour = _decisive_neighbour(chain, row, alone) if is_changed else None
            explained.append(
                ExplainedPhrase(
                    phrase,
                    [in_pixels(box, *photo.size) for box in own.boxes.tolist()],
                    own.emissions,
                    own.marginals,
                    target,
                    None if own.transitions is None else row - own.back,
                    own.transitions,
                    own.chosen,
                    alone,
                    is_changed,
                    shown,
                    None if neighbour is None else phrases[neighbour].text,
                    next(one.text for one in phrases if one.entity == phrase.entity) if own.follows else None,
                )
            )
        return cls(photo, explained)

    def as_json(self) -> dict[str, Any]:
        return {"phrases": [phrase.as_json() for phrase in self.phrases]}

    def picture(self) -> Image.Image:
        """A row for each of the first twelve phrases: its contenders on the photo, their scores, and τ among them."""
        from matplotlib.figure import Figure

        shown = self.phrases[:_MOST_ROWS]
        figure = Figure((11.5, 2.9 * max(len(shown), 1)), dpi=100, layout="constrained")
        rows = figure.subplots(max(len(shown), 1), 3, squeeze=False, width_ratios=(4, 4.3, 3))
        for axes in rows.flat:
            axes.set_axis_off()
        small = self.photo.copy()
        small.thumbnail((640, 640))
        for (photo, table, pairs), phrase in zip(rows, shown, strict=False):
            photo.imshow(small, extent=(0, self.photo.width, self.photo.height, 0))
            _draw_boxes(photo, phrase)
            _draw_scores(table, phrase)
            if phrase.previous is not None:
                _draw_transitions(pairs, self.phrases[phrase.previous], phrase)
        figure.supxlabel(_LEGEND, size=8)
        content = io.BytesIO()
        figure.savefig(content, format="png")
        return Image.open(content).convert("RGB")

    def _repr_png_(self) -> bytes | None:
        """Notebooks show this."""
        return self.picture()._repr_png_()


def _decisive_neighbour(chain: Sequence[Reasons], row: int, alone: int) -> int | None:
    """The one whose τ most favours the decoded candidate over the one that ε would choose."""
    gains = {other: float(pull[chain[row].chosen] - pull[alone]) for other, pull in neighbours(chain, row).items()}
    return max(gains, key=gains.__getitem__) if max(gains.values(), default=0) > 0 else None


def _short(phrase: ExplainedPhrase) -> str:
    return " ".join(phrase.phrase.text.split())[:32]


def _colour(rank: int) -> str:
    return COLOURS[rank % len(COLOURS)]


def _draw_boxes(axes: Any, phrase: ExplainedPhrase) -> None:
    from matplotlib.patches import Rectangle

    axes.set_title(
        f"{_short(phrase)}   (present {phrase.phrase.present:.2f})", loc="left", weight="bold", parse_math=False
    )
    for rank, one in reversed(list(enumerate(phrase.shown()))):
        left, top, right, bottom = one["box"]
        style = {"linewidth": 3} if one["decoded"] else {"linewidth": 1.3, "linestyle": "--"}
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=_colour(rank), **style))
        # Near-duplicates share corners, so the numbers take the corners in turn.
        corner, across, down = ((left, top), "left", "top") if rank % 2 == 0 else ((right, bottom), "right", "bottom")
        axes.text(*corner, rank + 1, ha=across, va=down, size=8, bbox={"color": _colour(rank), "pad": 1})


def _draw_scores(axes: Any, phrase: ExplainedPhrase) -> None:
    shown = phrase.shown()
    names = [name for name in _COLUMNS if shown[0][name] is not None]
    cells = [[format(one[name], ".0%" if name == "probability" else ".2f") for name in names] for one in shown]
    table = axes.table(
        cells,
        rowLabels=[f" {rank + 1} " for rank in range(len(cells))],
        rowColours=list(map(_colour, range(len(cells)))),
        colLabels=[_COLUMNS[name] for name in names],
        bbox=(0.08, 0.88 - 0.11 * len(cells), 0.9, 0.11 * (len(cells) + 1)),
    )
    table.auto_set_font_size(False)
    axes.set_title(textwrap.fill(phrase.summary, 56), size=10, parse_math=False)


def _draw_transitions(axes: Any, previous: ExplainedPhrase, phrase: ExplainedPhrase) -> None:
    assert phrase.transitions is not None
    rows, columns = ([one["column"] for one in own.shown()] for own in (previous, phrase))
    pairs = phrase.transitions[rows][:, columns]
    axes.set_axis_on()
    axes.imshow(pairs, cmap="Blues", vmax=float(pairs.max() + 0.7 * (pairs.max() - pairs.min())))
    for row, values in enumerate(pairs.tolist()):
        for column, value in enumerate(values):
            axes.text(column, row, f"{value:.1f}", ha="center", va="center", size=8)
    axes.set_title("τ", size=10)
    axes.set_xticks(range(len(columns)), range(1, len(columns) + 1))
    axes.set_yticks(range(len(rows)), range(1, len(rows) + 1))
    axes.set_xlabel(_short(phrase), parse_math=False)
    axes.set_ylabel(_short(previous), parse_math=False)
