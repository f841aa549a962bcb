"""Find a checkpoint and pin the exact weights that it stands for."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.extractors.catalogue import ExtractorSpec
from pipeline.messages.errors import UserError
from pipeline.store.files import atomic, cache_folder, digest, file_digest, files_under, user_path

# A checkpoint of such a library has one of these. Static embeddings have no config.json.
_FIRST_FILES = {
    "sentence-transformers": ["config.json", "modules.json"],
    "open_clip": ["open_clip_config.json"],
}
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")


@dataclass(frozen=True)
class Checkpoint:
    location: str
    """A hub name, an absolute path, or the name of torchvision's weights."""
    revision: str
    """A hub commit, a digest of local files, or the name of torchvision's file."""
    is_local: bool

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_local else self.revision

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to a worker, which may not see this disk, a local checkpoint takes its files."""
        if not self.is_local:
            return Checkpoint, (self.location, self.revision, False)
        path = Path(self.location)
        files = {str(x.relative_to(path.parent)): x.read_bytes() for x in files_under(path)}
        return _received, (path.name, self.revision, files)


def _received(name: str, revision: str, files: dict[str, bytes]) -> Checkpoint:
    folder = cache_folder() / "checkpoints" / digest(revision)[:32]
    for file, content in files.items():
        if not (folder / file).exists():
            with atomic(folder / file) as temporary:
                temporary.write_bytes(content)
    return Checkpoint(str(folder / name), revision, is_local=True)


def local_path(name: str, spec: ExtractorSpec) -> Path | None:
    """Where the checkpoint lies, unless it is to be downloaded."""
    if spec.address:
        return None
    path = user_path(spec.checkpoint)
    if path.exists():
        return path
    written = Path(spec.checkpoint)
    looks_like_a_path = (
        spec.checkpoint.startswith((".", "~", "/"))
        or len(written.parts) > 2
        or written.suffix in (".pth", ".pt", ".safetensors")
    )
    if looks_like_a_path:
        raise unavailable(name, spec, f"{path} does not exist")
    return None


def resolve(name: str, spec: ExtractorSpec) -> Checkpoint:
    if spec.address:
        return Checkpoint(spec.checkpoint, f"{spec.checkpoint}@{spec.revision or ''}", False)
    if path := local_path(name, spec):
        content = digest([(file.name, file_digest(file)) for file in files_under(path)])
        return Checkpoint(str(path), f"sha256:{content}", is_local=True)
    try:
        pin = _torchvision_file if spec.library == "torchvision" else _hub_commit
        return Checkpoint(spec.checkpoint, pin(spec), is_local=False)
    except (OSError, ValueError, KeyError) as error:
        raise unavailable(name, spec, error) from None


def on_disk(checkpoint: Checkpoint, spec: ExtractorSpec, reads_text: bool) -> Checkpoint | None:
    """The hub's cached copy, as a folder. Only a missing tokenizer would load without an error."""
    from huggingface_hub import try_to_load_from_cache

    if checkpoint.is_local or spec.library == "torchvision":
        return None
    for name in _FIRST_FILES.get(spec.library, ["config.json"]):
        file = try_to_load_from_cache(checkpoint.location, name, revision=checkpoint.revision)
        if isinstance(file, str):
            folder = Path(file).parent
            if not reads_text or any(any(folder.rglob(x)) for x in _VOCABULARIES):
                return Checkpoint(str(folder), checkpoint.revision, is_local=True)
    return None


def unavailable(name: str, spec: ExtractorSpec, cause: Exception | str) -> UserError:
    reason = (str(cause).strip().splitlines() or [type(cause).__name__])[0].rstrip(".")
    if (status := _http_status(cause)) in (401, 403):
        reason = (
            f"the hub refused access (HTTP {status}). The model may be gated or private, which "
            "needs `hf auth login`, or a proxy may block it"
        )
    kind = "file" if spec.library == "torchvision" else "folder"
    return UserError(
        f"The checkpoint {spec.checkpoint} of extractor {name} cannot be had: {reason}.\n"
        f"Check the name and the connection, or point at a local {kind} that holds it:\n"
        f"  dvc exp run -S extractors.{name}.checkpoint=/path/to/{kind}"
    )


def _http_status(error: BaseException | str | None) -> int | None:
    """The hub's client words most refusals as a lost connection, and keeps the cause behind it."""
    if not isinstance(error, BaseException):
        return None
    own = getattr(getattr(error, "response", None), "status_code", None)
    return own or _http_status(error.__cause__ or error.__context__)


def _hub_commit(spec: ExtractorSpec) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    *usual, last = _FIRST_FILES.get(spec.library, ["config.json"])
    # A copy on disk wins, so that results do not drift when the hub's main branch moves.
    for name in (*usual, last):
        file = try_to_load_from_cache(spec.checkpoint, name, revision=spec.revision)
        if isinstance(file, str):
            return Path(file).parent.name
    for name in usual:
        with suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(spec.checkpoint, name, revision=spec.revision)).parent.name
    return Path(hf_hub_download(spec.checkpoint, last, revision=spec.revision)).parent.name


def _torchvision_file(spec: ExtractorSpec) -> str:
    from torchvision.models import get_model_weights

    return Path(get_model_weights(spec.architecture)[spec.checkpoint].url).name
