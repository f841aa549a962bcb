"""Where a fit does its work. None of this changes the model."""

from pathlib import Path
from typing import NamedTuple

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.datasets.options import DownloadOptions


class Workshop(NamedTuple):
    cluster: ClusterOptions = LOCAL
    download: DownloadOptions = DownloadOptions()
    checkpoints: Path | None = None
    """A folder that belongs to this data and code, from which a killed fit goes on."""
    identity: str | None = None
    """Under it, an interrupted search resumes."""
    label: str | None = None
    """What the log calls the model."""
