"""Refuse a model that cannot fit, if possible before it allocates anything."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pipeline.kernels.limits import available_bytes, is_exhaustion
from pipeline.kernels.ranking import ACCELERATOR_SCORES
from pipeline.messages.errors import UserError
from pipeline.models.common.base import LoopConfig, LoopModel, Model
from pipeline.models.common.data import TrainingData
from pipeline.settings import Settings

# On a GPU, a block of scores is sorted whole, and a contrastive loss holds a block of terms.
_RANKING_BYTES = 24 * ACCELERATOR_SCORES


class TooLargeError(UserError):
    pass


def require_memory(kind: type[Model], config: Settings, data: TrainingData, batch: int) -> None:
    needed = kind.bytes_needed(config, data)
    if data.device.type == "cuda" and issubclass(kind, LoopModel):
        assert isinstance(config, LoopConfig)
        needed += kind.step_bytes(config, data, batch) + _RANKING_BYTES
        free = (
            torch.cuda.mem_get_info()[0]
            + torch.cuda.memory_reserved()
            - torch.cuda.memory_allocated()
        )
    else:
        free = available_bytes()
    if needed > free:
        raise TooLargeError(
            f"{kind.__name__} needs about {needed / 1e9:,.1f} GB for {data.users:,} users and "
            f"{data.items:,} items, and {free / 1e9:,.1f} GB are free. Take it out of models, or "
            "shrink the data with a higher dataset.min_interactions."
        )


@contextmanager
def naming_exhaustion(kind: type[Model]) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_exhaustion(error):
            raise
        traceback.clear_frames(error.__traceback__)  # They hold the model's tensors.
        raise TooLargeError(
            f"{kind.__name__} ran out of memory. Give it fewer factors or a smaller "
            "training.batch_size, or take it out of models."
        ) from None
