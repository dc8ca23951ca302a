"""Demonstrations on disk: plain NPZ files and Minari datasets."""

import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from importlib.util import find_spec
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from appo._arrays import Array, Floats, Mask
from appo._atomic import replacing
from appo._errors import AppoError
from appo.demonstrations._demonstrations import Demonstrations, flat_entries
from appo.environment._problem import Problem
from appo.environment._signals import plain_array
from appo.environment._spaces import Part

FORMAT_VERSION = 1
MOST_BYTES = 8 * 2**30
_INFO, _MASKS, _STARTS = "infos.", "action_masks", "episode_starts"
_SYNONYMS = {
    "obs": "observations",
    "next_obs": "next_observations",
    "acts": "actions",
    "terminals": "terminations",
    "timeouts": "truncations",
}


def read_demonstrations(source: str, problem: Problem) -> Demonstrations:
    """Read an NPZ file, or a Minari dataset by its folder or its local id, and check it."""
    path = Path(source)
    try:
        if path.is_file():
            return _checked(_read_npz(path), problem)
        if path.suffix.lower() == ".npz":
            raise AppoError("there is no such file")
        return _read_minari(source, problem)
    except AppoError as error:
        raise AppoError(f"In the demonstrations {source}: {str(error).rstrip('.')}.") from None


def dataset_path(source: str) -> Path:
    """Where demonstrations lie that are given by a path, or by a Minari id."""
    if Path(source).exists() or Path(source).suffix.lower() == ".npz" or not find_spec("minari"):
        return Path(source)
    from minari.storage import get_dataset_path

    return Path(get_dataset_path(source))


def write_demonstrations(path: Path, demonstrations: Demonstrations, problem: Problem) -> None:
    """Write an NPZ file that `read_demonstrations` reads."""
    arrays: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "actions": problem.actions.to_env(demonstrations.actions),
        "rewards": demonstrations.rewards,
        "terminations": demonstrations.terminations,
        "truncations": demonstrations.ends ^ demonstrations.terminations,
    }
    if demonstrations.legal.size:
        arrays[_MASKS] = demonstrations.legal
    for name, values in demonstrations.infos.items():
        # Other objects would need pickle.
        if (values := plain_array(values)).dtype != object:
            arrays[_INFO + name] = values
    for side in ("observations", "next_observations"):
        names = (_key(side, part) for part in problem.observations.arrays)
        arrays.update(zip(names, getattr(demonstrations, side), strict=True))
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)


def _key(side: str, part: Part) -> str:
    return ".".join(map(str, (side, *part.path)))


def _read_npz(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise AppoError(f"it unpacks to more than the limit of {MOST_BYTES // 2**30} GiB")
        with np.load(path, allow_pickle=False) as file:
            arrays = {_standard(name): _member(file, name) for name in file}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, ValueError) as error:
        if isinstance(error, AppoError):
            raise
        raise AppoError(f"this is no NPZ file, or it is damaged or cut short ({error})") from None
    if (version := arrays.pop("version", np.array(FORMAT_VERSION)).tolist()) != FORMAT_VERSION:
        raise AppoError(f"its format is version {version}, and this appo reads {FORMAT_VERSION}")
    return arrays


def _member(file: Any, name: str) -> Array:
    """An array of objects is never unpickled. An empty one stands for it, in case it is needed."""
    try:
        return np.asarray(file[name])
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        return np.empty(0, object)


def _standard(name: str) -> str:
    first, dot, rest = name.partition(".")
    return _SYNONYMS.get(first.lower(), first.lower()) + dot + rest


def _read_minari(source: str, problem: Problem) -> Demonstrations:
    try:
        from minari import MinariDataset
        from minari.dataset.minari_storage import MinariStorage, is_image_space
    except ImportError:
        raise AppoError(
            "this is not a file, and Minari datasets need `pip install 'minari[hdf5]'`"
        ) from None
    try:
        metadata = MinariStorage.read_raw_metadata(data := dataset_path(source) / "data")
        # Minari would find a missing space by running the code that the dataset names.
        for key in ("observation_space", "action_space"):
            if not isinstance(metadata.get(key), str):
                raise AppoError(f"its metadata.json has no {key}. Add the environment's")
        dataset = MinariDataset(data)
        episodes = [_minari_episode(*pair, problem) for pair in enumerate(dataset)]
    except AppoError:
        raise
    except Exception as error:  # Minari meets a damaged file with whatever its reader raises.
        raise AppoError(f"this is neither a file nor a whole Minari dataset: {error!r}") from None
    arrays = {}
    for name in episodes[0] if episodes else ():
        # An array that some episodes lack, or whose width varies, is missed only if it is read.
        with suppress(KeyError, TypeError, ValueError):
            arrays[name] = np.concatenate([episode[name] for episode in episodes])
    shown, image = _checked(arrays, problem), problem.observations.image
    coded = image and is_image_space(reduce(getitem, image.path, dataset.observation_space))
    return replace(shown, lossy=bool(coded and metadata.get("jpeg_encoding", True)))


def _minari_episode(index: int, episode: Any, problem: Problem) -> dict[str, Array]:
    steps = len(episode.rewards)
    arrays = {name: getattr(episode, name) for name in ("actions", "rewards", "terminations")}
    arrays["truncations"] = np.arange(steps) == steps - 1
    for part in problem.observations.arrays:
        try:
            values = part.of(episode.observations)
        except (KeyError, IndexError):
            raise AppoError(f"episode {index} has no {_key('observations', part)}") from None
        arrays[_key("observations", part)] = values[:-1]
        arrays[_key("next_observations", part)] = values[1:]
    for name, values in arrays.items():
        if len(values) != steps or not steps:
            raise AppoError(f"episode {index} is cut short: {len(values)} {name} in {steps} steps")
    for name, values in flat_entries(episode.infos or {}):
        if len(values) >= steps:
            arrays[_INFO + name] = plain_array(values[-steps:])
        if name == problem.task.action_mask and len(values) == steps + 1:
            arrays[_MASKS] = values[:-1]
    return arrays


def _checked(arrays: dict[str, Array], problem: Problem) -> Demonstrations:
    if not any(values.size for values in arrays.values()):
        raise AppoError("there are no steps")
    table = _Table(arrays)
    parts = problem.observations.arrays
    before = [table.part("observations", part) for part in parts]
    actions = table.column("actions", problem.actions.shape)
    actions = problem.actions.from_env(actions, table.steps, table.place)
    rewards = np.zeros(table.steps)
    if problem.task.env_reward or "rewards" in arrays:
        rewards = table.column("rewards", ())
    infos = {
        name.removeprefix(_INFO): values
        for name, values in arrays.items()
        if name.startswith(_INFO) and values.shape[:1] == (table.steps,)
    }
    for name in set(problem.task.info) & set(problem.signal_names):
        if name in problem.sources.words:
            infos[name] = table.column(_INFO + name, (), words=True)
        else:
            infos[name] = table.column(
                _INFO + name, None if name in problem.sources.vectors else ()
            )
    legal = _legal(table, problem, before, actions)
    if any(name.startswith("next_observations") for name in arrays):
        after = [table.part("next_observations", part) for part in parts]
        ends = (table.terminated, table.ends)
        return Demonstrations(before, actions, after, rewards, *ends, infos, legal)
    # What an episode's last action led to is not known, so that step is left out.
    if not len(rows := np.flatnonzero(~table.ends)):
        raise AppoError("every episode has one step, and there are no next_observations")
    return Demonstrations(
        [part[rows] for part in before],
        actions[rows],
        [part[rows + 1] for part in before],
        rewards[rows],
        np.zeros(len(rows), bool),
        table.ends[rows + 1],
        {name: values[rows] for name, values in infos.items()},
        legal[rows],
    )


def _legal(table: "_Table", problem: Problem, before: list[Array], actions: Floats) -> Mask:
    """What each action was chosen from, if the file says. An illegal one is refused."""
    masks = problem.masks
    if masks.part is not None:
        values = before[problem.observations.arrays.index(masks.part)]
    elif masks.name is not None and _MASKS in table.arrays:
        values = table.column(_MASKS, None)
    else:
        return np.empty((table.steps, 0), bool)
    legal = masks.read(values, table.steps)
    if not (allowed := problem.actions.allowed(actions, legal).all(axis=1)).all():
        raise AppoError(f"{table.place(int(allowed.argmin()))}: the mask forbids the action")
    return legal


class _Table:
    """Arrays with one row a step, and messages that name the episode."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        flags: list[str] = [name for name in ("terminations", "truncations") if name in arrays]
        flags = flags or [_STARTS]
        if flags[0] not in arrays:
            raise AppoError(
                f"nothing marks where episodes end: give terminations, truncations or {_STARTS}"
            )
        if len(shape := arrays[flags[0]].shape) == 2 and min(shape) > 1:
            raise AppoError(
                f"{flags[0]} has the shape {shape}, as if of environments side by side. "
                "Lay their episodes end to end, with one row a step"
            )
        self.steps = arrays[flags[0]].size
        self.ends = np.zeros(self.steps, bool)
        marks = {name: self.column(name, ()) != 0 for name in flags}
        self.terminated = marks.get("terminations", self.ends)
        self.ends = self.terminated | marks.get("truncations", self.ends)
        if flags == [_STARTS]:
            if not marks[_STARTS][:1].any():
                raise AppoError(
                    f"episode 0 lacks its beginning: {_STARTS} is false in the first row"
                )
            self.ends = np.roll(marks[_STARTS], -1)
        if not self.ends[-1:].any():
            raise AppoError(
                f"episode {self.ends.sum()} is cut short: its last step is marked neither in "
                "terminations nor in truncations"
            )

    def place(self, row: int) -> str:
        earlier = np.flatnonzero(self.ends[:row])
        return f"episode {len(earlier)}, step {row - (earlier[-1] + 1 if len(earlier) else 0)}"

    def column(self, name: str, shape: tuple[int, ...] | None, *, words: bool = False) -> Array:
        if name not in self.arrays:
            raise AppoError(
                f"there is no array {name!r} of one shape throughout. "
                f"It has {', '.join(self.arrays)}"
            )
        values = np.atleast_1d(self.arrays[name])
        if values.dtype.kind not in ("US" if words else "biuf"):
            kind = "pickled objects" if values.dtype == object else values.dtype
            raise AppoError(f"{name} holds {kind}, and must hold {'text' if words else 'numbers'}")
        if len(values) != self.steps:
            where = self.place(min(len(values), self.steps - 1))
            raise AppoError(
                f"{name} has {len(values)} rows for {self.steps} steps, "
                f"so something is cut short at {where}"
            )
        if shape is not None:
            if [n for n in values.shape[1:] if n != 1] != [n for n in shape if n != 1]:
                raise AppoError(
                    f"from episode 0 on, {name} have shape {values.shape[1:]}, "
                    f"where the environment's have {shape}"
                )
            values = values.reshape(self.steps, *shape)
        if values.dtype.kind == "f":
            self._require(name, values, np.isfinite(values), "")
        return values

    def part(self, side: str, part: Part) -> Array:
        values = self.column(_key(side, part), part.shape)
        if part.choices:
            index = values.reshape(self.steps, -1) - np.array(part.start)
            fits = (index >= 0) & (index < np.array(part.choices)) & (index % 1 == 0)
            self._require(_key(side, part), values, fits, ", which the environment never gives")
        return values

    def _require(self, name: str, values: Array, fits: Array, why: str) -> None:
        if not fits.all():
            first = int(np.argmin(fits))
            row = first // (values.size // self.steps)
            raise AppoError(f"{self.place(row)}: {name} holds {values.flat[first]}{why}")
