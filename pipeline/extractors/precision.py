"""What `extractor.precision: auto` stands for on this machine."""

from pipeline.extractors.catalogue import Precision
from pipeline.settings import Device

_BFLOAT16_FEATURES = ("avx512bf16", "amx-bf16", "bf16")


def quickest_precision(device: Device) -> Precision:
    """bfloat16 where the hardware has instructions for it. Elsewhere it is the slower one."""
    import torch  # Slow to import, and most runs name a precision.
    from llvmlite.binding import get_host_cpu_features

    from pipeline.kernels.backend import choose_device

    kind = choose_device(device).type
    if kind == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_it = kind == "cpu" and any(map(get_host_cpu_features().get, _BFLOAT16_FEATURES))
    return "bfloat16" if has_it else "float32"
