"""The choice of device, and of the compiled or the PyTorch path on it."""

import ctypes
import logging
import platform
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.messages.errors import UserError

log = logging.getLogger(__name__)

_compiled_kernels = True
# The generators belong to the whole process, so threads take turns with them.
_RANDOM_STATE = threading.RLock()


def is_compiled(tensor: Tensor) -> bool:
    """Whether operations on this tensor take the compiled path."""
    return _compiled_kernels and tensor.is_cpu


@contextmanager
def pytorch_path() -> Iterator[None]:
    """Run the accelerators' code on the CPU too, so that it can be checked anywhere."""
    global _compiled_kernels
    before = _compiled_kernels
    _compiled_kernels = False
    try:
        yield
    finally:
        _compiled_kernels = before


def view(tensor: Tensor) -> NDArray[Any]:
    """The tensor as a contiguous array; the same memory where it already is contiguous."""
    return tensor.contiguous().numpy(force=True)


def choose_device(name: str = "auto", for_training: bool = False) -> torch.device:
    """MPS keeps a compiled graph for each shape of tensor, and every batch of ours has another."""
    available = {
        "cuda": name in ("auto", "cuda") and torch.cuda.is_available() and _runs_on_cuda(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        available["mps"] &= not for_training
        return torch.device(next(kind for kind, present in available.items() if present))
    if not available[name]:
        raise UserError(
            f"device is {name}, but PyTorch finds none here that it can use. Set device to auto."
        )
    return torch.device(name)


@cache
def _runs_on_cuda() -> bool:
    """PyTorch finds a GPU even if this build has no kernels for it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        log.warning(f"Warning: the GPU is not used, because this PyTorch cannot run on it: {cause}")
        return False
    return True


@contextmanager
def own_random_state(seed: int, device: torch.device) -> Iterator[None]:
    """Seed Python, NumPy and PyTorch for a block, and give the caller's states back after it."""
    accelerators = [] if device.type == "cpu" else [torch.accelerator.current_device_index()]
    with _RANDOM_STATE, torch.random.fork_rng(accelerators, device_type=device.type):
        states = random.getstate(), np.random.get_state()
        for library in (random, np.random):
            library.seed(seed)
        torch.default_generator.manual_seed(seed)
        if accelerators:
            getattr(torch, device.type).manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors. Otherwise every step pays page faults for fresh ones."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 28)
