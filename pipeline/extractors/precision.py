"""What `extractor.precision: auto` stands for on this machine."""

import shutil
import sys

from pipeline.extractors.catalogue import Precision
from pipeline.settings import Device

_BFLOAT16_FEATURES = ("avx512bf16", "amx-bf16", "bf16")


def quickest_precision(device: Device) -> Precision:
    """bfloat16 where the hardware has instructions for it. Elsewhere it is the slower one."""
    return "bfloat16" if _has_bfloat16(device) else "float32"


def _has_bfloat16(device: Device) -> bool:
    # `check` asks in every run, and PyTorch is slow to import.
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if device == "cpu" or (device == "auto" and not may_have_gpu):
        return _cpu_has_bfloat16()
    import torch

    from pipeline.kernels.backend import choose_device

    kind = choose_device(device).type
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and _cpu_has_bfloat16()


def _cpu_has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features

    return any(map(get_host_cpu_features().get, _BFLOAT16_FEATURES))
