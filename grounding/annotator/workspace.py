"""An open project, with the work that goes on behind the page: label files, imports and learning."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from grounding.annotator.assistant import MODEL, Assistant
from grounding.annotator.exporting import LABEL_FILES, Snapshot
from grounding.annotator.importing import follow_the_folder, import_path
from grounding.annotator.migration import ANSWERS, from_version_1, upgrade
from grounding.annotator.project import DATABASE, Project
from grounding.errors import GroundingError, listed
from grounding.io.files import exclusively
from grounding.io.own_files import PAGE, OwnFiles

log = logging.getLogger(__name__)

_IDLE_SECONDS, _RETRY_SECONDS = 0.2, 2.0


@contextmanager
def opened(folder: Path) -> Iterator[Project]:
    """One process has a folder at a time."""
    if not any((folder / name).is_file() for name in (DATABASE, ANSWERS)):
        for name in LABEL_FILES:
            OwnFiles(folder, PAGE).check(folder / name)
    with exclusively(folder):
        project = Project(folder, upgrade)
        follow_the_folder(project)
        from_version_1(project)
        # A browser keeps the changes that it could not send under this, so that no other project gets them.
        if not project.fact("id"):
            project.note("id", uuid.uuid4().hex)
        yield project


class Workspace:
    """`problems` and `doing` have a line for each kind of background work that has failed or is under way."""

    def __init__(self, project: Project, assistant: Assistant) -> None:
        self.project, self.assistant = project, assistant
        self.problems: dict[str, str] = {}
        self.doing: dict[str, str] = {}
        self._stopping, self._exporting = threading.Event(), threading.Lock()

    @contextmanager
    def working(self) -> Iterator[None]:
        steps = (("files", self._export), ("model", self._think))
        threads = [threading.Thread(target=self._repeat, args=step) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self.export()
            if "model" in self.doing:
                log.info("The model is learning, which takes a few more seconds.")
            for thread in threads:
                thread.join()
            self._leave_the_model()

    def _leave_the_model(self) -> None:
        self.assistant.save()
        if self.assistant.is_behind and self.assistant.predictor.can_learn and self.project.confirmed(1):
            unlearnt = self.assistant.unlearnt()
            lacks = listed(unlearnt) if unlearnt else "from your latest changes"
            log.warning("Warning: %s has not learnt %s yet. It will when the page is next started.", MODEL, lacks)

    def export(self) -> None:
        """Bring the label files up to date."""
        with self._exporting:
            exported, folder = self.project.fact("exported", 0), self.project.folder
            if exported != self.project.version or (
                exported and not all((folder / one).exists() for one in LABEL_FILES)
            ):
                Snapshot(self.project).write_label_files()

    def _export(self) -> bool:
        start = time.monotonic()
        self.export()
        self.assistant.save()
        # A large project rests for longer, so that writing its files never slows the page.
        self._stopping.wait(3 * (time.monotonic() - start))
        return False

    def _think(self) -> bool:
        if not self.assistant.is_behind:
            return self.assistant.look_ahead()
        self.doing["model"] = "Learning"
        self.problems.pop("learning", None)
        try:
            self.assistant.learn(self._stopping.is_set)
        except GroundingError as error:
            self.problems["learning"] = f"The model could not learn. {error}"
        finally:
            del self.doing["model"]
        return True

    def _repeat(self, kind: str, step: Callable[[], bool]) -> None:
        """`step` says whether there is more to do at once."""
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                pause = 0 if step() else _IDLE_SECONDS
                self.problems.pop(kind, None)
            # Whatever fails, the page must say so and go on.
            except Exception as error:
                if not isinstance(error, GroundingError | OSError) and kind not in self.problems:
                    log.exception("The %s failed.", kind)
                self.problems[kind], pause = str(error), _RETRY_SECONDS

    def bring_in(self, path: Path, restore: bool = False, may_renumber: bool = True) -> str:
        """Import a folder or a set, and say what came of it."""

        def show(done: int) -> None:
            self.doing["import"] = f"Importing: {done:,} photos"

        self.doing["import"] = "Importing…"
        try:
            return import_path(self.project, path, restore, show, may_renumber)
        finally:
            self.doing.pop("import", None)
