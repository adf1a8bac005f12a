"""The LightningModule."""

import copy
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from grounding.errors import GroundingError, listed
from grounding.evaluation.recall import Results
from grounding.evaluation.results import AnsweredPhoto, headline, results_of
from grounding.model.model import Model
from grounding.runs import parts
from grounding.runs.checkpoint import KEY, ModelCard
from grounding.runs.provenance import this_start
from grounding.runs.trust import outside_classes
from grounding.runs.writing import SCORE
from grounding.structures.batch import LabelledBatch
from grounding.training.answering import answered_photos, from_all, in_order
from grounding.training.datamodule import GroundingDataModule
from grounding.training.optimising import optimiser_for
from grounding.training.starting import first_network


class GroundingModule(LightningModule):
    """After each validation or test, `answered` and `results` describe the images that it covered."""

    def __init__(
        self, card: ModelCard, network: Model, has_absent_phrases: bool = True, rehearses: bool = False
    ) -> None:
        super().__init__()
        self.card, self.settings, self.model = card, card.settings, network
        # It is saved with the run, so that a resumed one has it too.
        self.start = copy.deepcopy(network).requires_grad_(False) if rehearses else None
        # As attributes, a user's rule or loss that is a module is trained and moved with the network.
        self.targets, self.loss = parts.build_targets(card.settings), parts.build_loss(card.settings)
        self.objective = parts.build_objective(card.settings, self.targets, self.loss, has_absent_phrases)
        self.decoding = parts.decoding_of(card.settings)
        self.answered: list[AnsweredPhoto] = []
        self.results: Results = {}
        # The val Recall@1 of the weights as they are now, under the run's protocol.
        self.val_score: float | None = None
        # Of this process, by the number of their loader.
        self._answered: defaultdict[int, list[AnsweredPhoto]] = defaultdict(list)
        self._losses: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)

    @classmethod
    def for_data(cls, data: GroundingDataModule, prepare: Callable[[], None] | None = None) -> Self:
        """A module that is ready to train. `prepare` does the data's slow work, in place of `data.setup`."""
        return cls(*first_network(data, prepare or data.setup), data.has_absent_phrases, data.rehearses)

    def configure_optimizers(self) -> Any:
        return optimiser_for(
            [(name, one) for name, one in self.named_parameters() if not name.startswith("start.")],
            self.settings,
            self.trainer,
        )

    def losses(self, item: LabelledBatch) -> dict[str, Tensor]:
        return self.objective(self.model, item, self.start)

    def training_step(self, item: LabelledBatch, index: int) -> Tensor:
        # Dropout then depends on the batch's place alone, and not on whether the run was interrupted before it.
        sequence = np.random.SeedSequence([self.settings.seed, self.current_epoch, index, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        self.val_score, terms = None, self.losses(item)
        loss: Any = terms.get("total", 0)
        if not terms or self.trainer.world_size > 1:
            # DDP needs a gradient for every parameter from every process.
            loss = loss + 0 * torch.stack([parameter.flatten()[0] for parameter in self.parameters()]).sum()
        if not loss.isfinite():
            raise GroundingError(
                f"The loss is {loss.item()} in epoch {self.current_epoch + 1}, batch {index + 1} (images "
                f"{listed([photo.id for photo in item.photos], 64)}). Start a run with a lower optimizer.lr, or check "
                "those images' features."
            )
        self._log_losses({name: value.item() for name, value in terms.items()})
        return loss

    def validation_step(self, item: LabelledBatch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        self._answered[dataloader_idx] += answered_photos(self.model, item, self.decoding)
        if terms := self.losses(item):
            self._losses[dataloader_idx].append((terms["total"].item(), len(item.batch.captions)))

    def test_step(self, item: LabelledBatch) -> None:
        self._answered[0] += answered_photos(self.model, item, self.decoding, self.targets)

    def on_validation_epoch_end(self) -> None:
        names, figures = ["val", *(f"{name}_val" for name in self.settings.mix)], dict[str, float]()
        # Val comes last, so that it is what `results` describes.
        for loader in sorted(self._answered, reverse=True):
            loss = self._gather(loader)
            figures |= headline(self.results, names[loader]) | ({} if loss is None else {f"{names[loader]}/loss": loss})
        if not self.trainer.sanity_checking:
            self.val_score = figures[f"val/{self.settings.protocol}_recall@1"]
        self.log_dict(figures)

    def on_test_epoch_end(self) -> None:
        self._gather(0)
        self.log_dict(headline(self.results, "test"))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if (self.global_step + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            norm = nn.utils.get_total_norm([one.grad for one in self.parameters() if one.grad is not None])
            self.log_dict(
                {"train/gradient_norm": norm, "train/learning_rate": optimizer.param_groups[0]["lr"]}, batch_size=1
            )

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content[KEY] = self.card._replace(code=this_start(outside_classes(self.settings))["code"]).plain()
        content[SCORE] = self.val_score

    def transfer_batch_to_device(self, batch: LabelledBatch, device: torch.device, index: int) -> LabelledBatch:
        # Lightning passes `non_blocking` to bare tensors only.
        return batch.to(device, non_blocking=device.type == "cuda")

    def _log_losses(self, terms: dict[str, float]) -> None:
        """As means over the processes. `sync_dist` would hang when one of them has a term that another lacks."""
        shares = from_all(terms, self.trainer.world_size)
        names = dict.fromkeys(name for share in shares for name in share)
        if means := {name: statistics.fmean(share[name] for share in shares if name in share) for name in names}:
            self.log_dict({f"train/loss_{name}": value for name, value in means.items()}, batch_size=1)
            self.log("train/loss", means["total"], on_step=False, on_epoch=True, prog_bar=True, batch_size=1)

    def _gather(self, loader: int) -> float | None:
        """Score what all the processes answered, and give their mean loss."""
        shares = from_all((self._answered.pop(loader, []), self._losses.pop(loader, [])), self.trainer.world_size)
        self.answered = in_order([own for own, _ in shares])
        self.results = results_of(self.answered)
        losses = [pair for _, own in shares for pair in own]
        return sum(loss * count for loss, count in losses) / sum(count for _, count in losses) if losses else None
