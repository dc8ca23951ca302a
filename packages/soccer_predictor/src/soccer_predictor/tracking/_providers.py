"""Providers' own formats, through kloppy."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from soccer_predictor._arrays import Floats
from soccer_predictor._errors import SoccerError
from soccer_predictor.game._frames import LENGTH, WIDTH
from soccer_predictor.tracking._match import Match, Tracks, match_from

PROVIDERS = {
    "metrica": ("kloppy.metrica:load_tracking_csv", "the home CSV and the away CSV"),
    "metrica-epts": ("kloppy.metrica:load_tracking_epts", "the metadata and the tracking file"),
    "skillcorner": ("kloppy.skillcorner:load", "the metadata and the tracking file"),
    "sportec": ("kloppy.sportec:load_tracking", "the match information and the positions"),
}
"""Each provider's loader, and its two files."""
_BY_POSSESSION = ("ball-owning-team", "action-executing-team")
"""The orientations in which the pitch turns whenever the ball changes sides."""


def read_provider(provider: str, paths: Sequence[Path]) -> Match:
    loader, wanted = PROVIDERS[provider]
    if len(paths) != 2:
        raise SoccerError(f"{provider} takes two files: {wanted}.")
    with ExitStack() as stack:
        try:
            # Given a name, kloppy would also take it for an address or for the data itself.
            dataset = resolve_name(loader)(*(stack.enter_context(p.open("rb")) for p in paths))
        except Exception as error:
            raise SoccerError(
                f"kloppy can't read these as {provider}'s, which are {wanted}, in that order. "
                f"{type(error).__name__}: {error}"
            ) from error
    return from_kloppy(dataset)


def from_kloppy(dataset: Any) -> Match:
    """The match in a kloppy `TrackingDataset`, in any coordinate system and orientation."""
    frames = [frame for frame in dataset.frames if frame.period is not None]
    squad = {p: None for frame in frames for p in frame.players_data if p.team is not None}
    column = {player: index for index, player in enumerate(squad)}
    places = np.full((len(frames), len(squad) + 1, 2), np.nan, np.float32)
    height = np.full(len(frames), np.nan, np.float32)
    for row, frame in enumerate(frames):
        for player, data in frame.players_data.items():
            if data.coordinates is not None and player in column:
                places[row, column[player]] = data.coordinates.x, data.coordinates.y
        if (ball := frame.ball_coordinates) is not None:
            places[row, -1], height[row] = (ball.x, ball.y), getattr(ball, "z", None)

    metadata = dataset.metadata
    places, height = _in_metres(places, height, metadata)
    if metadata.orientation.value in _BY_POSSESSION:
        if any(frame.ball_owning_team is None for frame in frames):
            raise SoccerError(
                "the dataset is turned by who has the ball, and does not always say who that is. "
                "Pass it as it was loaded, before that transform."
            )
        places[[frame.ball_owning_team.ground.value == "away" for frame in frames]] *= -1
    dead = np.array([getattr(frame.ball_state, "value", "") == "dead" for frame in frames], bool)
    tracks = Tracks(
        period=np.array([frame.period.id for frame in frames]),
        time=np.array([frame.timestamp.total_seconds() for frame in frames]),
        ball=np.column_stack([places[:, -1], height]),
        players=places[:, :-1],
        away=np.array([player.team.ground.value == "away" for player in squad], bool),
        # kloppy calls SkillCorner's ball dead whenever nobody has it, as during a pass.
        alive=~dead | (getattr(metadata.provider, "value", "") == "skillcorner"),
    )
    return match_from(tracks)


def _in_metres(places: Floats, height: Floats, metadata: Any) -> tuple[Floats, Floats]:
    """Some systems stretch each zone of the pitch by its own factor, and the height by another.

    kloppy undoes that a point at a time, which is slow, so it does so along one diagonal only.
    """
    from kloppy.domain import Point3D  # type: ignore[import-untyped]

    pitch = metadata.pitch_dimensions
    low, high = np.array([(d.min, d.max) for d in (pitch.x_dim, pitch.y_dim)], float).T
    if np.isnan([low, high]).any():
        raise SoccerError("the dataset does not give the size of its pitch.")
    size = pitch.pitch_length or LENGTH, pitch.pitch_width or WIDTH
    diagonal = low + np.linspace(-1, 2, 3001)[:, None] * (high - low)
    metric = np.array([astuple(pitch.to_metric_base(Point3D(x, y, 1), *size)) for x, y in diagonal])
    shares = [np.interp(places[..., i], diagonal[:, i], metric[:, i]) / size[i] for i in range(2)]
    down = 1 if metadata.coordinate_system.vertical_orientation.value == "top-to-bottom" else -1
    return (np.stack(shares, axis=-1) - 0.5) * (LENGTH, down * WIDTH), height * metric[0, 2]
