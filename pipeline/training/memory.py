"""Refuse a model that cannot fit, before it allocates anything."""

import psutil
import torch

from pipeline.errors import UserError
from pipeline.models.common.base import Model, TrainedModel
from pipeline.models.common.data import TrainingData
from pipeline.settings import Settings


class TooLargeError(UserError):
    pass


def require_memory(kind: type[Model], config: Settings, data: TrainingData) -> None:
    needed = kind.bytes_needed(config, data)
    if data.device.type == "cuda" and issubclass(kind, TrainedModel):
        free = (
            torch.cuda.mem_get_info()[0]
            + torch.cuda.memory_reserved()
            - torch.cuda.memory_allocated()
        )
    else:
        free = psutil.virtual_memory().available
    if needed > free:
        raise TooLargeError(
            f"{kind.__name__} needs about {needed / 1e9:,.1f} GB for {data.users:,} users and "
            f"{data.items:,} items, and {free / 1e9:,.1f} GB are free. Take it out of models, or "
            "shrink the data with a higher dataset.min_interactions."
        )
