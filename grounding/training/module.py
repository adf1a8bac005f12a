"""The LightningModule: one training step, and answers for a whole split."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from grounding.data.collating import LabelledBatch, reachable
from grounding.errors import GroundingError, listed
from grounding.evaluation.recall import Results
from grounding.evaluation.results import Answer, AnsweredPhoto, headline, results_of
from grounding.model.ours.answering import answer
from grounding.model.ours.ensemble import members_of
from grounding.model.ours.explaining import contenders
from grounding.model.ours.presence import presence_head
from grounding.model.ours.standardised import calibrate
from grounding.model.targets import known_targets
from grounding.runs import parts
from grounding.runs.checkpoint import KEY, ModelCard, take_weights
from grounding.runs.provenance import this_start
from grounding.runs.trust import outside_classes
from grounding.runs.writing import SCORE
from grounding.training.datamodule import GroundingDataModule
from grounding.training.objective import Objective
from grounding.training.optimising import optimiser_for

Share = TypeVar("Share")


class GroundingModule(LightningModule):
    """After each validation or test, `answered` and `results` describe the images that it covered."""

    def __init__(self, card: ModelCard, network: nn.Module) -> None:
        super().__init__()
        self.card, self.settings, self.model = card, card.settings, network
        self.targets, self.loss = parts.build_targets(card.settings), parts.build_loss(card.settings)
        # Where the data has absent phrases, a batch with none would tip the balance. Where it has none, all teach.
        self.sees_absence = True
        # Fine-tuning on captions that mark no denial would teach that there are none.
        self._learns_roles = not self.settings.init or self.settings.composes_logic
        self.answered: list[AnsweredPhoto] = []
        self.results: Results = {}
        # The val Recall@1 of the weights as they are now, under the run's protocol.
        self.val_score: float | None = None
        # Of this process, by the number of their loader.
        self._answered: defaultdict[int, list[AnsweredPhoto]] = defaultdict(list)
        self._losses: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)

    @classmethod
    def for_data(cls, data: GroundingDataModule, prepare: Callable[[], None] | None = None) -> Self:
        """A module that is ready to train: a new network that has measured its inputs, or the one of `data.start`.

        Args:
            prepare: does the data's slow work, in place of `data.setup`.
        """
        settings, start, prepare = data.settings, data.start, prepare or data.setup
        presence = "train" in data.listings and data.listings["train"].absent_phrases > 0
        if start:
            card = start.card._replace(settings=settings, presence=presence or start.card.presence)
        else:
            prepare()
            card = ModelCard(settings, data.sizes, data.head_words, presence)
        if train := data.listings.get("train"):
            card = card._replace(
                chain_labels=card.chain_labels or (settings.data.is_own and train.lone_phrases > 0),
                whole_expressions=train.is_of_expressions,
            )
        torch.manual_seed(settings.seed)
        network = card.build()
        if start:
            # Weights that do not fit must fail before the slow work.
            take_weights(network, start.weights)
            prepare()
        if "train" in data.splits:
            calibrate(network, sample := data.sample())
            for head in map(presence_head, members_of(network)):
                if isinstance(head, nn.Module):
                    calibrate(head, sample)
        if start:
            # Only the parts that are new keep what they have just measured.
            take_weights(network, start.weights)
        module = cls(card, network)
        module.sees_absence = presence
        return module

    def transfer_batch_to_device(self, batch: LabelledBatch, device: torch.device, index: int) -> LabelledBatch:
        # Lightning passes `non_blocking` to bare tensors only.
        return batch.to(device, non_blocking=device.type == "cuda")

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content[KEY], content[SCORE] = (
            self.card._replace(code=this_start(outside_classes(self.settings))["code"]).plain(),
            self.val_score,
        )

    def configure_optimizers(self) -> Any:
        return optimiser_for(self.named_parameters(), self.settings, self.trainer)

    def losses(self, item: LabelledBatch) -> dict[str, Tensor]:
        """The named terms, as means over an ensemble's members. There are none if nothing can be learnt from."""
        objective = Objective(
            item, self.targets, self.loss, self.settings.model.reasons, self.sees_absence, self._learns_roles
        )
        each = list(map(objective, members_of(self.model)))
        return {name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]}

    def training_step(self, item: LabelledBatch, index: int) -> Tensor:
        # Dropout then depends on the batch's place alone, and not on whether the run was interrupted before it.
        sequence = np.random.SeedSequence([self.settings.seed, self.current_epoch, index, self.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
        self.val_score = None
        terms = self.losses(item)
        loss = terms.get("total", 0)
        if not terms or self.trainer.world_size > 1:
            # DDP needs a gradient for every parameter from every process.
            loss = loss + 0 * torch.stack([parameter.flatten()[0] for parameter in self.parameters()]).sum()
        assert isinstance(loss, Tensor)
        if not loss.isfinite():
            raise GroundingError(
                f"The loss is {loss.item()} in epoch {self.current_epoch + 1}, batch {index + 1} (images "
                f"{listed([photo.id for photo in item.photos], 64)}). Start a run with a lower optimizer.lr, or check "
                "those images' features."
            )
        if means := self._means({name: value.item() for name, value in terms.items()}):
            self.log_dict({f"train/loss_{name}": value for name, value in means.items()}, batch_size=1)
            self.log("train/loss", means["total"], on_step=False, on_epoch=True, prog_bar=True, batch_size=1)
        return loss

    def _from_all(self, own: Share) -> list[Share]:
        shares = [own] * self.trainer.world_size
        if len(shares) > 1:
            torch.distributed.all_gather_object(shares, own)
        return shares

    def _means(self, terms: dict[str, float]) -> dict[str, float]:
        """Over the processes. `sync_dist` would hang when one of them has a term that another lacks."""
        shares = self._from_all(terms)
        names = dict.fromkeys(name for share in shares for name in share)
        return {name: statistics.fmean(share[name] for share in shares if name in share) for name in names}

    def validation_step(self, item: LabelledBatch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        if terms := self.losses(item):
            self._losses[dataloader_idx].append((terms["total"].item(), len(item.batch.captions)))
        self._answered[dataloader_idx] += self._answers(item, explain=False)

    def test_step(self, item: LabelledBatch) -> None:
        self._answered[0] += self._answers(item, explain=True)

    def _answers(self, item: LabelledBatch, explain: bool) -> Iterator[AnsweredPhoto]:
        rankings = answer(self.model, item.batch, parts.decoding_of(self.settings), explain=explain)
        if explain:
            hits = reachable(item.photos, item.batch.to("cpu").candidates)
            targets = known_targets(self.targets, item.gold.iou, item.batch.candidates.mask)
        start = 0
        for photo in item.photos:
            size, own = (photo.width, photo.height), rankings[start : start + len(photo.phrases)]
            chain, answers = [ranking.reasons for ranking in own if ranking.reasons], []
            for row, (phrase, ranking) in enumerate(zip(photo.phrases, own, strict=True)):
                more = (hits[start + row], contenders(chain, row, targets[start + row], size)) if explain else ()
                answers.append(Answer(phrase, ranking._replace(reasons=None).in_pixels(*size), *more))
            yield AnsweredPhoto(photo, answers)
            start += len(own)

    def _gather(self, loader: int = 0) -> float | None:
        """Score what all the processes answered, and give their mean loss."""
        shares = self._from_all((self._answered.pop(loader, []), self._losses.pop(loader, [])))
        # The processes took the photos in turns.
        turns = sorted((turn, rank) for rank, (own, _) in enumerate(shares) for turn in range(len(own)))
        self.answered = list({(one := shares[rank][0][turn]).photo.id: one for turn, rank in turns}.values())
        self.results = results_of(self.answered)
        losses = [pair for _, own in shares for pair in own]
        return sum(loss * count for loss, count in losses) / sum(count for _, count in losses) if losses else None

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
        self._gather()
        self.log_dict(headline(self.results, "test"))
