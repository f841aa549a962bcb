"""Rewrites that make a frozen network faster. All but `use_int8` leave its function as it is."""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def fold_batch_norms(module: nn.Module, probe: Callable[[], Tensor]) -> None:
    """Merge each batch norm into the convolution that feeds it, unless `probe` then differs."""
    names = {part: name for name, part in module.named_modules()}
    latest: list[Any] = [None, None]
    pairs: list[tuple[nn.Conv2d, nn.BatchNorm2d]] = []

    def watch(part: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> None:
        if type(part) is nn.Conv2d:
            latest[:] = part, output
        elif inputs[0] is latest[1] and isinstance(part, nn.BatchNorm2d):
            pairs.append((latest[0], part))

    watched = [part for part in names if type(part) in (nn.Conv2d, nn.BatchNorm2d)]
    if not any(isinstance(part, nn.BatchNorm2d) for part in watched):
        return
    hooks = [part.register_forward_hook(watch) for part in watched]
    expected = probe()
    for hook in hooks:
        hook.remove()
    for convolution, norm in pairs:
        module.set_submodule(names[convolution], nn.utils.fuse_conv_bn_eval(convolution, norm))
        module.set_submodule(names[norm], nn.Identity())
    # It differs where a convolution's raw output has a second reader.
    if (probe() - expected).norm() > 1e-4 * expected.norm():
        for part in (part for pair in pairs for part in pair):
            module.set_submodule(names[part], part)


def has_onednn() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()


def use_onednn(module: nn.Module) -> None:
    """Linear layers through oneDNN: on AMD processors, PyTorch's default BLAS is far slower."""
    if not has_onednn():
        return
    for part in module.modules():
        if type(part) is nn.Linear and part.weight.dtype == torch.float32:
            bias = None if part.bias is None else part.bias.to_mkldnn()
            part.forward = partial(_linear, part.weight.to_mkldnn(), bias)  # type: ignore[method-assign]


def _linear(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    return functional.linear(x.contiguous().to_mkldnn(), weight, bias).to_dense()


def use_int8(module: nn.Module) -> None:
    """Linear layers in integers. Each token has its own scale, so its batch does not matter."""
    for part in module.modules():
        if type(part) is nn.Linear:
            # Seven bits, because without VNNI a sum of two products must fit in sixteen.
            scales = part.weight.abs().amax(1).clamp(min=1e-12) / 63
            whole = (part.weight / scales[:, None]).round().to(torch.int8)
            packed = torch.ops.onednn.qlinear_prepack(whole, None)
            part.forward = partial(_int8_linear, packed, scales, part.bias)  # type: ignore[method-assign]


def _int8_linear(packed: Tensor, scales: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    low = rows.amin(1, keepdim=True)
    high = rows.amax(1, keepdim=True)
    step = torch.maximum(high, -low).clamp_(min=1e-12) / 127
    whole = torch.addcmul(torch.tensor(128.5), rows, 1 / step).to(torch.uint8)
    zeros = torch.zeros(len(scales), dtype=torch.int64)
    out = torch.ops.onednn.qlinear_pointwise(
        whole, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    out = out.mul_(step) if bias is None else torch.addcmul(bias, out, step, out=out)
    return out.view(*x.shape[:-1], -1)
