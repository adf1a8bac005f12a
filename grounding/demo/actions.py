"""What each control of the page does. Nothing here knows Gradio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw

from grounding.demo.workspace import Correction, Question, Workspace
from grounding.errors import GroundingError
from grounding.io.images import read_image, read_size
from grounding.prediction.answers import PRESENT, Alternative, GroundedPhrase
from grounding.prediction.picture import draw_boxes, shown_scale
from grounding.prediction.predictor import Predictor
from grounding.structures.boxes import Box

_SMALLEST_MARK = 2
_CROP_SIDE = 160


@dataclass(frozen=True)
class View:
    """What one browser tab is looking at.

    Attributes:
        corner: the first click of a box, in the photo's pixels.
        failed: the last action was refused, so whatever was typed stays in the text box.
    """

    photo: str | None = None
    phrase: int = 0
    corner: tuple[float, float] | None = None
    message: str = ""
    failed: bool = False


class Actions:
    """Each action takes a view, and gives the next."""

    def __init__(self, workspace: Workspace, predictor: Predictor) -> None:
        self.workspace, self.predictor = workspace, predictor

    def start(self, view: View) -> View:
        return View(next(iter(self.workspace.names), None))

    def upload(self, view: View, files: Sequence[str] | None, caption: str) -> View:
        added, problems = [], []
        for file in files or ():
            try:
                added.append(self.workspace.add(Path(file)))
            except GroundingError as error:
                problems.append(str(error))
        view = self.show(view, min(added), caption) if added else view
        return replace(view, message=" ".join(problems))

    def show(self, view: View, name: str, caption: str) -> View:
        """A photo with no question of its own gets the one in the box."""
        if self.workspace.question(name) is None and caption.strip():
            self.workspace.ask(name, caption, self.predictor)
        return View(name)

    def ask(self, view: View, caption: str) -> View:
        recalled = self.workspace.ask(view.photo, caption, self.predictor)
        if not self._question(view).phrases:
            return View(view.photo, message="No phrase was found. Mark them, as in: [a man] feeds [his dog]")
        return View(view.photo, message="What you saved or corrected is shown as you left it." if recalled else "")

    def choose_phrase(self, view: View, index: int) -> View:
        return View(view.photo, index)

    def click(self, view: View, shown: Sequence[float], adding: bool) -> View:
        """Two clicks give opposite corners. With `adding`, the box joins the phrase's others."""
        phrase, size = self._phrase(view), read_size(self.workspace.path(view.photo))
        x, y = (round(min(max(at / shown_scale(size), 0), side), 2) for at, side in zip(shown, size, strict=True))
        if view.corner is None:
            return replace(view, corner=(x, y), message="Now click the opposite corner.")
        (left, right), (top, bottom) = sorted((x, view.corner[0])), sorted((y, view.corner[1]))
        if min(right - left, bottom - top) < _SMALLEST_MARK:
            return replace(view, corner=None, message="That box has no area. Click two opposite corners.")
        kept = [box for box, _ in phrase.instances] if adding and phrase.present >= PRESENT else []
        return self._correct(view, [*kept, (left, top, right, bottom)])

    def pin_choice(self, view: View, index: int) -> View:
        return self._correct(view, [self.choices(view)[index].box])

    def mark_absent(self, view: View) -> View:
        return self._correct(view, [])

    def undo(self, view: View) -> View:
        corrections = self._question(view).corrections
        if view.corner is None and corrections:
            self.workspace.correct(str(view.photo), corrections[:-1], self.predictor)
        return View(view.photo, view.phrase, message="" if view.corner or corrections else "There is nothing to undo.")

    def save(self, view: View, caption: str) -> View:
        self.workspace.set_saved(view.photo, True)
        names = self.workspace.names
        later = names[names.index(str(view.photo)) + 1 :]
        return replace(self.show(view, later[0], caption) if later else view, message=f"Saved {view.photo}.")

    def unsave(self, view: View) -> View:
        self.workspace.set_saved(view.photo, False)
        return replace(view, message=f"This answer for {view.photo} is no longer in the label files.")

    def _question(self, view: View) -> Question:
        if (question := self.workspace.question(view.photo)) is None:
            raise GroundingError("Type a caption or some labels first.")
        return question

    def _phrase(self, view: View) -> GroundedPhrase:
        if view.phrase >= len(phrases := self._question(view).phrases):
            raise GroundingError("Choose a phrase first.")
        return phrases[view.phrase]

    def _correct(self, view: View, boxes: list[Box]) -> View:
        self._phrase(view)
        corrections = [*self._question(view).corrections, Correction(phrase=view.phrase, boxes=boxes)]
        self.workspace.correct(str(view.photo), corrections, self.predictor)
        return View(view.photo, view.phrase)

    def choices(self, view: View) -> list[Alternative]:
        """The likeliest boxes of the chosen phrase, given every pin but its own."""
        question = self.workspace.question(view.photo)
        if question is None or view.phrase >= len(question.phrases):
            return []
        phrase = question.phrases[view.phrase]
        if view.phrase in question.pins:
            others = {index: box for index, box in question.pins.items() if index != view.phrase}
            phrase = self.predictor.predict(self.workspace.path(view.photo), question.caption, others)[view.phrase]
        boxes = [Alternative(phrase.box, phrase.probability), *phrase.alternatives]
        return [one for one in boxes if min(one.box[2] - one.box[0], one.box[3] - one.box[1]) >= 1]

    def picture(self, view: View) -> Image.Image:
        question, path = self.workspace.question(view.photo), self.workspace.path(view.photo)
        picture = draw_boxes(path, question.phrases if question else [])
        if view.corner:
            x, y = (at * shown_scale(read_size(path)) for at in view.corner)
            for colour, width in (("white", 5), ("black", 1)):
                ImageDraw.Draw(picture).line(
                    [(x - 14, y), (x + 14, y), (x, y), (x, y - 14), (x, y + 14)], colour, width
                )
        return picture

    def crops(self, view: View) -> list[tuple[Image.Image, str]]:
        photo, crops = read_image(self.workspace.path(view.photo)), []
        for choice in self.choices(view):
            (crop := photo.crop(choice.box)).thumbnail((_CROP_SIDE, _CROP_SIDE))
            crops.append((crop, f"{choice.probability:.0%}"))
        return crops

    def explanation(self, view: View) -> Image.Image | None:
        if (question := self.workspace.question(view.photo)) is None or not question.phrases:
            return None
        return self.predictor.explain(self.workspace.path(view.photo), question.caption, question.pins).picture()
