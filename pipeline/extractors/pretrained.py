"""A frozen network that turns pictures, texts or sounds into vectors."""

import math
import os
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from more_itertools import chunked
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from pipeline.extractors.acceleration import fold_batch_norms, has_onednn, use_int8, use_onednn
from pipeline.extractors.base import joint_parts
from pipeline.extractors.checkpoints import Checkpoint, unavailable
from pipeline.extractors.languages import LOST_SHARE
from pipeline.extractors.networks import Inputs, load_network
from pipeline.extractors.request import Request
from pipeline.kernels.backend import choose_device, keep_freed_memory
from pipeline.messages.errors import UserError
from pipeline.store.features import Matrix
from pipeline.store.pictures import decode
from pipeline.store.sounds import windows

# On a CPU, larger batches spill out of the cache and run slower.
_CPU_PICTURES = 8
_CPU_TOKENS = 1536
_ACCELERATOR_PICTURES = 64
_ACCELERATOR_TOKENS = 16_384
_TEXTS = 32
_LOADING_FAULTS = (OSError, ValueError, RuntimeError, SafetensorError)


class Pretrained:
    def __init__(self, request: Request, checkpoint: Checkpoint) -> None:
        assert request.spec is not None
        self._request = request
        self._spec = request.spec
        self.device = choose_device(request.device)
        self._is_int8 = request.precision == "int8"
        self._dtype = torch.float32 if self._is_int8 else getattr(torch, request.precision)
        if self._is_int8 and (self.device.type != "cpu" or not has_onednn()):
            raise UserError("extractor.precision int8 needs an x86 processor, and device: cpu.")
        try:
            # Or transformers would fetch a converted copy of .bin weights too, and never use it.
            with patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
                self._network = load_network(self._spec, checkpoint, request.kind)
        except pickle.UnpicklingError:
            cause = "the file holds more than tensors, and pickled code is never run"
            raise unavailable(request.name, self._spec, cause) from None
        except _LOADING_FAULTS as error:
            raise unavailable(request.name, self._spec, error) from None
        self._network.module.eval().requires_grad_(False)
        self._accelerate()

    def batches(
        self, contents: Sequence[bytes], halvings: int = 0
    ) -> Iterator[tuple[list[int], Matrix]]:
        """Batch by batch: positions in `contents`, and their vectors."""
        if self._request.kind == "audio":
            yield from (([place], self._heard(x)) for place, x in enumerate(contents))
            return
        # A tokenizer cannot be shared by threads, and on a CPU the encoder needs the cores.
        parallel = self._request.kind == "image" and self.device.type != "cpu"
        workers = min(16, os.cpu_count() or 1) if parallel else 1
        ahead: deque[tuple[list[int], Future[Inputs]]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for batch in self._groups(contents, halvings):
                ahead.append((batch, pool.submit(self._prepare, [contents[i] for i in batch])))
                if len(ahead) > workers:
                    yield self._finish(*ahead.popleft())
            yield from (self._finish(*waiting) for waiting in ahead)

    def are_truncated(self, contents: Sequence[bytes]) -> list[bool]:
        if self._network.tokenizer is None:
            return [False] * len(contents)
        limit = self._network.token_limit or 0
        texts = self._texts(contents)
        tokens = self._network.tokenizer(texts, truncation=True, max_length=limit + 1)
        return [len(ids) > limit for ids in tokens["input_ids"]]

    def are_lost(self, contents: Sequence[bytes]) -> list[bool]:
        """Whether the tokenizer lacks much of each text."""
        if (tokenizer := self._network.tokenizer) is None:
            return [False] * len(contents)
        texts = [x.decode() for x in contents]
        tokens = tokenizer(texts, truncation=True, add_special_tokens=False)["input_ids"]
        return [ids.count(tokenizer.unk_token_id) > LOST_SHARE * len(ids) for ids in tokens]

    @property
    def _takes_pixels(self) -> bool:
        """Sentence-transformers' models may cut a picture into patches beforehand."""
        return self._request.kind == "image" and self._spec.library != "sentence-transformers"

    def _accelerate(self) -> None:
        module = self._network.module
        sample = Image.radial_gradient("L").convert("RGB")
        if self._takes_pixels:
            if not self._spec.layer:  # Folding would change what a named layer puts out.
                fold_batch_norms(module, lambda: self._read(self._network.prepare([sample])))
            module.to(memory_format=torch.channels_last)
        # CUDA mixes precisions by itself; elsewhere the weights are converted once.
        module.to(self.device, torch.float32 if self.device.type == "cuda" else self._dtype)
        if self.device.type == "cpu":
            keep_freed_memory()
            (use_int8 if self._is_int8 else use_onednn)(module)
        if self._takes_pixels and self._spec.picture_size:
            try:
                self._vectors(self._shrunk(self._network.prepare([sample])))
            except (AssertionError, RuntimeError, ValueError):
                raise UserError(
                    f"{self._request.name} reads one size only. Set extractor.picture_size to null."
                ) from None

    def _shrunk(self, inputs: Inputs) -> Inputs:
        pixels = inputs["pixel_values"]
        side = self._spec.picture_size
        if side is None or side >= pixels.shape[-1]:
            return inputs
        smaller = functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
        return inputs | {"pixel_values": smaller}

    def _groups(self, contents: Sequence[bytes], halvings: int) -> list[list[int]]:
        size = self._request.batch_size
        on_cpu = self.device.type == "cpu"
        if self._request.kind != "text":
            size = size or (_CPU_PICTURES if on_cpu else _ACCELERATOR_PICTURES)
        if self._network.tokenizer is None:
            return list(chunked(range(len(contents)), max(1, (size or _TEXTS) >> halvings)))
        # Texts of like length share a batch, so that little of it is padding.
        limit = self._network.token_limit
        padding = "max_length" if self._spec.pad_to_limit else False
        tokens = self._network.tokenizer(
            self._texts(contents), truncation=True, max_length=limit, padding=padding
        )
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        order = np.argsort(-lengths, kind="stable").tolist()
        batches = []
        budget = _CPU_TOKENS if on_cpu else _ACCELERATOR_TOKENS
        while order:
            count = max(1, (size or budget // max(1, lengths[order[0]])) >> halvings)
            batches.append(order[:count])
            del order[:count]
        return batches

    def _texts(self, contents: Sequence[bytes]) -> list[str]:
        return [self._spec.prefix + content.decode() for content in contents]

    def _prepare(self, contents: list[bytes]) -> Inputs:
        if self._request.kind == "text":
            return self._network.prepare(self._texts(contents))
        if self._takes_pixels:
            return self._shrunk(self._network.prepare([*map(decode, contents)]))
        if self._request.kind == "image":
            return self._network.prepare([*map(self._picture, contents)])
        return self._network.prepare([*map(self._joint, contents)])

    def _picture(self, content: bytes) -> Image.Image:
        picture = decode(content)
        if side := self._spec.picture_size:
            picture.thumbnail((side, side))
        return picture

    def _joint(self, content: bytes) -> dict[str, Any]:
        text, picture = joint_parts(content)
        parts: dict[str, Any] = {"image": self._picture(picture)} if picture else {}
        return parts | {"text": self._spec.prefix + text} if text else parts

    def _finish(self, batch: list[int], prepared: Future[Inputs]) -> tuple[list[int], Matrix]:
        return batch, self._scaled(self._vectors(prepared.result()))

    def _heard(self, content: bytes) -> Matrix:
        """The mean over the sound's windows, which are of one length."""
        rate = self._network.sampling_rate
        pieces = windows(content, rate)
        if rate and self._spec.window_seconds:
            most = rate * self._spec.window_seconds + 1
            pieces = (y for x in pieces for y in np.array_split(x, math.ceil(len(x) / most)))
        each = torch.stack([self._vectors(self._network.prepare([x])) for x in pieces])
        return self._scaled(each.amax(0) if self._spec.pooling == "max" else each.mean(0))

    def _vectors(self, inputs: Inputs) -> Tensor:
        mixed = self.device.type == "cuda" and self._dtype != torch.float32
        with torch.autocast("cuda", self._dtype, enabled=mixed):
            return self._read({key: self._moved(value) for key, value in inputs.items()})

    def _scaled(self, vectors: Tensor) -> Matrix:
        return (functional.normalize(vectors) if self._spec.normalize else vectors).cpu().numpy()

    def _moved(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        value = value.to(self.device)
        if value.ndim == 4:
            return value.to(self._dtype, memory_format=torch.channels_last)
        return value.to(self._dtype) if value.is_floating_point() else value

    @torch.no_grad()
    def _read(self, inputs: Inputs) -> Tensor:
        mask = inputs.get("attention_mask")
        if self._spec.layer:
            output = self._layer_output(self._spec.layer, inputs)
        elif self._spec.pooling:
            output = self._network.last_layer(inputs)
        elif (embedding := self._network.embedding(inputs)) is not None:
            output = embedding
        else:
            raise UserError(
                f"{self._spec.checkpoint} has no trained embedding of its own. Set "
                f"extractors.{self._request.name}.pooling to cls, mean or max."
            )
        return _pooled(output.float(), self._spec.pooling or "mean", mask)

    def _layer_output(self, layer: str, inputs: Inputs) -> Tensor:
        parts = dict(self._network.module.named_modules())
        outputs = []

        def keep(_: Any, __: Any, output: Any) -> None:
            # A copy, because a later activation may work in place.
            outputs.append((output if isinstance(output, Tensor) else output[0]).clone())

        if layer in parts:
            with parts[layer].register_forward_hook(keep):
                self._network.last_layer(inputs)
        if not outputs:
            valid = [name for name in parts if name and name.count(".") <= layer.count(".") + 1]
            raise UserError(
                f"extractors.{self._request.name}.layer: no layer {layer!r} runs on "
                f"{self._request.modality} input. Its layers include: {', '.join(valid[:60])}"
            )
        return outputs[-1]


def _pooled(output: Tensor, pooling: str, mask: Tensor | None) -> Tensor:
    """One vector from (batch, width), (batch, tokens, width) or (batch, width, rows, columns)."""
    if output.ndim == 2:
        return output
    tokens = output.flatten(2).mT if output.ndim == 4 else output
    if pooling == "cls":
        return tokens[:, 0]
    real = torch.ones_like(tokens[..., :1]) if mask is None else mask[..., None]
    if pooling == "max":
        return tokens.masked_fill(real == 0, -torch.inf).amax(1)
    return (tokens * real).sum(1) / real.sum(1)
