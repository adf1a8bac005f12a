"""Answering many questions into label files, in one process or in several."""

import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from grounding.errors import GroundingError
from grounding.io.files import exclusively
from grounding.jobs.exports import Labelled, Question
from grounding.jobs.journal import Journal
from grounding.jobs.outputs import Outputs
from grounding.jobs.requests import Request, by_photo

log = logging.getLogger(__name__)


class Shard(NamedTuple):
    """One of `total` jobs. Number `total` is number 0, so an array may count from 0 or from 1."""

    number: int = 0
    total: int = 1

    @property
    def name(self) -> str:
        return f"{self.number % self.total}-of-{self.total}"

    def owns(self, request: Request) -> bool:
        """By the photo's name, so that the shards agree even if they do not find the same photos."""
        return (
            zlib.crc32((request.image or request.place).encode(errors="replace")) % self.total
            == self.number % self.total
        )


class Job(NamedTuple):
    """`present` and `one_class` are as `Question.of` takes them. With no output there is no `journal`."""

    requests: Sequence[Request]
    outputs: Outputs
    journal: Journal | None
    present: float
    one_class: bool

    def run(self, ask: Callable[[Request], Request], shard: Shard) -> Iterator[Request]:
        """This shard's answers, in their order and as early as that allows. A photo's questions are asked together."""
        own = [number for number, request in enumerate(self.requests) if shard.owns(request)]
        together, done = by_photo(self.requests, own), {}
        for number in own:
            for other in together.pop(self.requests[number].path, ()):
                done[other] = self._answered(other, ask)
            yield done.pop(number)

    def _answered(self, number: int, ask: Callable[[Request], Request]) -> Request:
        request, journal = self.requests[number], self.journal
        is_known = journal is not None and journal.is_answered(request)
        try:
            answered = journal.answer(request) if journal and is_known else request if request.error else ask(request)
        except (GroundingError, OSError) as error:
            answered = request._replace(error=f"{request.place}: {error}")
        if not answered.error:
            try:
                self.outputs.write_photo(number, self.labelled([answered]))
            except (GroundingError, OSError) as error:
                # A photo that has gone costs only itself. Anything else, such as a full disk, stops the job.
                if request.path.exists():
                    raise
                answered = request._replace(error=f"{request.place}: {error}")
        if journal and not is_known:
            journal.add(request, answered)
        return answered

    def labelled(self, answers: Sequence[Request]) -> Labelled:
        questions = [Question.of(one.caption, one.phrases, self.present, self.one_class, one.id) for one in answers]
        return Labelled(answers[0].path, answers[0].image, answers[0].size, questions)

    def finish(self, interrupted: bool = False) -> None:
        """Write the label files once every shard is done. Part of a job never replaces a file that is there."""
        if (journal := self.journal) is None or not journal.folder.is_dir():
            return

        def photos() -> Iterator[Labelled]:
            for numbers in by_photo(self.requests, range(len(self.requests))).values():
                answers = [journal.answer(self.requests[one]) for one in numbers if journal.has(self.requests[one])]
                if answers := [one for one in answers if not one.error]:
                    yield self.labelled(answers)

        with exclusively(journal.folder, wait=True):
            journal.read()
            left = sum(not journal.has(request) for request in self.requests)
            if left and not interrupted:
                log.info("%d questions are left to other shards. The last to finish writes the label files.", left)
            elif (left or self._has_lost_a_photo(journal)) and self.outputs.has_label_files():
                log.info("Not every photo was answered, so the label files are left as they were.")
            elif next(photos(), None):
                self.outputs.write_labels(photos)
                if not left:
                    journal.drop_other_jobs()

    def _has_lost_a_photo(self, journal: Journal) -> bool:
        """Whether one that was there at the start went before it was answered."""
        unanswered = (one for one in self.requests if one.content and not journal.is_answered(one))
        return any(not request.path.exists() for request in unanswered)
