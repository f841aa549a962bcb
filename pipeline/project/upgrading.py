"""Give a project of an earlier release this one's stages and keys."""

from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ruamel.yaml import CommentedMap

from pipeline.messages.errors import UserError
from pipeline.project.retired import retired_settings
from pipeline.project.scaffold import VERSION_FILE, body_of, entry_path, new_files
from pipeline.project.yaml_text import parsed, rewritten
from pipeline.store.files import write_text


class Upgrade(NamedTuple):
    changed_files: list[str]
    removed_settings: list[str]

    def as_text(self) -> str:
        if not self.changed_files:
            return "The project is up to date."
        lines = [f"Removed {x}, which this release no longer has." for x in self.removed_settings]
        return "\n".join([*lines, f"Updated {', '.join(self.changed_files)}."])


def upgrade(folder: Path) -> Upgrade:
    """The user's values, comments and stages stay."""
    if not (folder / "dvc.yaml").exists() or not (folder / "params.yaml").exists():
        raise UserError(f"{folder.absolute()} holds no project. Run this in a project's folder.")
    fresh = new_files()
    old = {x: (folder / x).read_text("utf-8") if (folder / x).exists() else "" for x in fresh}
    new = {name: old[name] or text for name, text in fresh.items()}
    new[".gitignore"] = _renewed_ignores(old[".gitignore"], fresh[".gitignore"])
    new[VERSION_FILE] = fresh[VERSION_FILE]
    new["dvc.yaml"] = _renewed_stages(old["dvc.yaml"], fresh["dvc.yaml"])
    new["params.yaml"], removed = _renewed_params(old["params.yaml"], fresh["params.yaml"])
    changed = [name for name in new if new[name] != old[name]]
    for name in changed:
        write_text(folder / name, new[name])
    return Upgrade(changed, removed)


def _renewed_ignores(text: str, template: str) -> str:
    # Git cannot keep a file of a folder that is ignored whole.
    lines = [line for line in text.splitlines() if line != "/data/"]
    lines += [line for line in template.splitlines() if line not in lines]
    return "\n".join([*lines, ""])


def _renewed_params(text: str, template: str) -> tuple[str, list[str]]:
    """Also gives the names of the settings that were removed."""
    own = parsed(text, "params.yaml")
    removed = []
    for setting in retired_settings(own):
        setting.remove()
        removed.append(setting.name)
    fresh = parsed(template, "params.yaml")
    # A project without a protocol has been under `default`, and must keep its split.
    fresh["protocol"] = "default"
    _add_keys(own, fresh)
    return rewritten(text, own), removed


def _add_keys(own: Any, fresh: Any) -> None:
    for place, (key, value) in enumerate(fresh.items()):
        if key not in own:
            note = fresh.ca.items.get(key, [None] * 3)[2]
            comment = note.value.partition("\n")[0] if note else ""
            own.insert(min(place, len(own)), key, value, comment or None)
        elif isinstance(own[key], dict) and isinstance(value, dict):
            _add_keys(own[key], value)


def _renewed_stages(text: str, template: str) -> str:
    own = parsed(text, "dvc.yaml")
    fresh = parsed(template, "dvc.yaml")
    stages = own.get("stages") or CommentedMap()
    # Our stages in the project's file also show the places that only an earlier release wrote.
    earlier = [stages[name] for name in fresh["stages"] if name in stages]
    written = _written_places([*earlier, *fresh["stages"].values()])
    made = {entry_path(x) for stage in fresh["stages"].values() for x in _outs(stage)}
    place = 0
    for name, stage in fresh["stages"].items():
        if name in stages:
            _renew_stage(body_of(stages[name]), body_of(stage), written, made)
        else:
            stages.insert(place, name, stage)
        place = list(stages).index(name) + 1
    own["stages"] = stages
    if not own.get("vars"):
        own.insert(0, "vars", [])
    own["vars"].extend(x for x in fresh["vars"] if x not in own["vars"])
    return rewritten(text, own)


def _renew_stage(own: Any, fresh: Any, written: set[tuple[str, ...]], made: set[str]) -> None:
    """An entry that the template lacks is the user's, unless it lies where our stages write."""
    for key, value in fresh.items():
        if not isinstance(value, list) or not own.get(key):
            own[key] = value
    for key, entries in own.items():
        if not isinstance(entries, list):
            continue
        wanted = {entry_path(entry): entry for entry in fresh.get(key, [])}
        for entry in list(entries):
            has_moved = key != "deps" and entry_path(entry) in made
            is_ours = _place(entry) in written or has_moved
            if entry_path(entry) not in wanted and is_ours:
                entries.remove(entry)
        for position, (path, entry) in enumerate(wanted.items()):
            present = [entry_path(x) for x in entries]
            if path not in present:
                entries.insert(position, entry)
            elif isinstance(entry, dict):  # The template gives it options.
                entries[present.index(path)] = entry
    if not own.get("metrics"):
        own.pop("metrics", None)


def _written_places(stages: list[Any]) -> set[tuple[str, ...]]:
    places = {_place(out) for stage in stages for out in _outs(stage)}
    return {place for place in places if place[0] == "data"}


def _outs(stage: Any) -> list[Any]:
    return body_of(stage).get("outs") or []


def _place(entry: Any) -> tuple[str, ...]:
    """The file or folder directly under data/ in which it lies."""
    return PurePosixPath(entry_path(entry)).parts[:2]
