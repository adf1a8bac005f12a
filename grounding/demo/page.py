"""The page itself, in Gradio."""

import functools
import html
import logging
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from grounding.demo.actions import Actions, View
from grounding.demo.workspace import Question, Workspace
from grounding.errors import GroundingError
from grounding.io.files import stamp
from grounding.io.images import read_image
from grounding.prediction.answers import PRESENT
from grounding.prediction.picture import COLOURS
from grounding.prediction.predictor import Predictor

log = logging.getLogger(__name__)

_THUMBNAIL_SIDE = 160
# Gradio's page would fetch a script and fonts from elsewhere.
_THIS_MACHINE_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


@functools.lru_cache(1024)
def _thumbnail(path: Path, *stamp: int) -> Image.Image:
    try:
        (photo := read_image(path)).thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    except GroundingError:
        return Image.new("RGB", (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), "grey")
    return photo


def _phrase_rows(question: Question | None) -> list[tuple[str, int]]:
    rows = []
    for index, phrase in enumerate(question.phrases if question else ()):
        count = len(phrase.instances)
        found = "not here" if phrase.present < PRESENT else f"{count} boxes" if count > 1 else "1 box"
        by_hand = question is not None and index in question.corrected
        rows.append(
            (f"{phrase.text}: {found}, {'your correction' if by_hand else f'present {phrase.present:.0%}'}", index)
        )
    return rows


class Page:
    def __init__(self, actions: Actions) -> None:
        self.actions, self.workspace = actions, actions.workspace
        # The copies that Gradio makes of what it shows are dropped after a day.
        with gr.Blocks(title="Phrase grounding", analytics_enabled=False, delete_cache=(3600, 86400)) as self.blocks:
            self._lay_out()
            self._connect()

    def _lay_out(self) -> None:
        self.view = gr.State(View())
        gr.Markdown("# Phrase grounding\nAdd photos, say what to find, correct the boxes, and save them as labels.")
        with gr.Row():
            self.caption = gr.Textbox(
                placeholder="A man in a red hat throws a ball to his dog    or    dog, ball, person",
                label="Caption or labels", show_label=False, container=False, scale=6, min_width=240, elem_id="caption",
            )  # fmt: skip
            self.find = gr.Button("Find", variant="primary", scale=1, min_width=90)
        self.message = gr.HTML(elem_id="message", padding=False)
        with gr.Row():
            with gr.Column(scale=3, min_width=300):
                self.photo = gr.Image(show_label=False, interactive=False, buttons=[], format="jpeg", elem_id="photo")
            with gr.Column(scale=2, min_width=280):
                info = "Choose one. To correct it, click two corners in the photo, or one of the boxes below."
                self.phrases = gr.Radio([], label="Phrases", info=info, elem_id="phrases")
                self.choices = gr.Gallery(
                    show_label=False,
                    allow_preview=False,
                    interactive=False,
                    buttons=[],
                    object_fit="contain",
                    format="jpeg",
                    elem_id="choices",
                )
                self.adding = gr.Checkbox(label="Add my box to its other boxes", container=False)
                with gr.Row():
                    self.absent, self.undo = gr.Button("Not here", min_width=100), gr.Button("Undo", min_width=100)
                with gr.Row():
                    self.save = gr.Button("Save and go on", variant="primary", min_width=140)
                    self.unsave = gr.Button("Unsave", min_width=100)
                self.earlier = gr.Radio([], label="Also saved for this photo", visible=False, elem_id="earlier")
                self.files = gr.File(label="Your labels", file_count="multiple", interactive=False, elem_id="files")
        self.photos = gr.Gallery(
            show_label=False,
            allow_preview=False,
            interactive=False,
            buttons=[],
            format="jpeg",
            elem_id="photos",
        )
        self.upload = gr.File(show_label=False, file_count="multiple", height=130, elem_id="upload")
        with gr.Accordion("Why these boxes?", open=False) as self.why:
            self.explanation = gr.Image(
                show_label=False, interactive=False, buttons=[], format="png", elem_id="explanation"
            )
        self.explaining = gr.State(False)

    def _connect(self) -> None:
        actions = self.actions

        def choose_photo(view: View, caption: str, event: gr.SelectData) -> View:
            return actions.show(view, self.workspace.names[event.index], caption)

        def click(view: View, adding: bool, event: gr.SelectData) -> View:
            return actions.click(view, event.index, adding)

        def pin(view: View, event: gr.SelectData) -> View:
            return actions.pin_choice(view, event.index)

        self._on([self.blocks.load], actions.start)
        self._on([self.upload.upload], actions.upload, self.upload, self.caption)
        self._on([self.find.click, self.caption.submit], actions.ask, self.caption)
        self._on([self.earlier.input], actions.ask, self.earlier)
        self._on([self.photos.select], choose_photo, self.caption)
        self._on([self.phrases.input], actions.choose_phrase, self.phrases)
        self._on([self.photo.select], click, self.adding)
        self._on([self.choices.select], pin)
        self._on([self.absent.click], actions.mark_absent)
        self._on([self.undo.click], actions.undo)
        self._on([self.save.click], actions.save, self.caption)
        self._on([self.unsave.click], actions.unsave)
        self.why.expand(
            lambda view: (True, actions.explanation(view)),
            self.view,
            [self.explaining, self.explanation],
            concurrency_id="all",
        )
        self.why.collapse(lambda: False, None, self.explaining)

    def _on(self, events: list[Any], action: Callable[..., View], *inputs: Any) -> None:
        """Run an action and then show its view. A mistake becomes a message, and the page goes on."""

        @functools.wraps(action)
        def attempt(view: View, *values: Any) -> View:
            try:
                with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
                    view = action(view, *values)
            except GroundingError as error:
                return replace(view, corner=None, message=str(error), failed=True)
            return replace(
                view,
                failed=False,
                message=" ".join([view.message, *(str(one.message) for one in warned if one.category is UserWarning)]),
            )

        shown = [
            self.message,
            self.caption,
            self.photo,
            self.photos,
            self.upload,
            self.phrases,
            self.choices,
            self.earlier,
            self.files,
        ]
        # One at a time, since they share a predictor and a folder.
        options: dict[str, Any] = {"concurrency_id": "all", "api_visibility": "private"}
        acted = gr.on(
            events,
            attempt,
            [self.view, *inputs],
            self.view,
            show_progress="minimal",
            show_progress_on=self.photo,
            **options,
        )
        acted.then(
            self._render, [self.view, self.explaining], [*shown, self.explanation], show_progress="hidden", **options
        )

    def _render(self, view: View, explaining: bool) -> tuple[Any, ...]:
        workspace, question = self.workspace, self.workspace.question(view.photo)
        message, picture, crops, explanation = view.message, None, [], None
        try:
            if view.photo:
                picture, crops = self.actions.picture(view), self.actions.crops(view)
                explanation = self.actions.explanation(view) if explaining else None
        except GroundingError as error:
            message = str(error)
        paths = map(workspace.path, workspace.names)
        photos = [
            (_thumbnail(path, *stamp(path)), "✓ " * bool(workspace.saved(path.name)) + path.name) for path in paths
        ]
        rows, files = _phrase_rows(question), [str(path) for path in workspace.label_files if path.exists()]
        earlier = [one.caption for one in workspace.saved(str(view.photo)) if one is not question]
        return (
            html.escape(message),
            question.caption if question and not view.failed else gr.skip(),
            gr.update(value=picture, visible=picture is not None),
            gr.update(value=photos, selected_index=None, visible=bool(photos)),
            None,
            gr.update(choices=rows, value=view.phrase if view.phrase < len(rows) else None),
            gr.update(value=crops, selected_index=None, visible=bool(crops)),
            gr.update(choices=earlier, value=None, visible=bool(earlier)),
            gr.update(value=files, visible=bool(files)),
            explanation,
        )


async def _keep_local(request: Any, respond: Callable[[Any], Awaitable[Any]]) -> Any:
    response = await respond(request)
    response.headers["Content-Security-Policy"] = _THIS_MACHINE_ONLY
    return response


def serve(workspace: Workspace, predictor: Predictor, port: int) -> None:
    swatches = (
        f"#phrases label:nth-of-type({len(COLOURS)}n+{number}) {{ --phrase-colour: {colour}; }}"
        for number, colour in enumerate(COLOURS, 1)
    )
    blocks = Page(Actions(workspace, predictor)).blocks
    try:
        blocks.launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            quiet=True,
            prevent_thread_lock=True,
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            css="\n".join([Path(__file__).with_name("page.css").read_text(), *swatches]),
            allowed_paths=[str(path.resolve()) for path in workspace.label_files],
            app_kwargs={
                "middleware": [
                    # Another site's name must not be able to stand for this machine.
                    Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
                    Middleware(BaseHTTPMiddleware, dispatch=_keep_local),
                ]
            },
        )
    except OSError:
        raise GroundingError(f"Port {port} is in use. Choose another with --port.") from None
    log.info(
        "Open http://127.0.0.1:%d in a browser. Your work is kept in %s. Stop with Ctrl-C.", port, workspace.folder
    )
    blocks.block_thread()
