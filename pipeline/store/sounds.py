"""Sounds: how they are decoded."""

import io
import math
from collections.abc import Iterator

import numpy as np

from pipeline.messages.errors import BadFileError

MAX_SECONDS = 7200
WINDOW_SECONDS = 30


def windows(content: bytes, rate: int | None = None) -> Iterator[np.ndarray]:
    """One channel, in equal pieces of at most WINDOW_SECONDS, at this rate or the file's own."""
    import soundfile  # It loads a C library, which most runs do not need.
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            seconds = file.frames / file.samplerate
            if not 0 < seconds <= MAX_SECONDS:
                raise BadFileError(f"longer than {MAX_SECONDS:,} s" if seconds else "no samples")
            size = math.ceil(file.frames / math.ceil(seconds / WINDOW_SECONDS))
            while len(block := file.read(size, "float32", always_2d=True)):
                if not np.isfinite(samples := block.mean(1)).all():
                    raise BadFileError("damaged sound: its samples are not finite")
                yield resample_poly(samples, rate, file.samplerate) if rate else samples
    except soundfile.LibsndfileError as error:
        raise BadFileError(
            f"not a WAV, FLAC, MP3 or Ogg sound, or a damaged one ({error.error_string})"
        ) from None
