"""Providers' own formats, through kloppy."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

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
    """The match in a kloppy `TrackingDataset`, of any provider and in any coordinate system."""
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

    pitch, system = dataset.metadata.pitch_dimensions, dataset.metadata.coordinate_system
    low, high = np.array([(d.min, d.max) for d in (pitch.x_dim, pitch.y_dim)], float).T
    if np.isnan([low, high]).any():
        raise SoccerError("the dataset does not give the size of its pitch.")
    down = 1 if system.vertical_orientation.value == "top-to-bottom" else -1
    places = ((places - low) / (high - low) - 0.5) * (LENGTH, down * WIDTH)
    tracks = Tracks(
        period=np.array([frame.period.id for frame in frames]),
        time=np.array([frame.timestamp.total_seconds() for frame in frames]),
        ball=np.column_stack([places[:, -1], height]),
        players=places[:, :-1],
        away=np.array([player.team.ground.value == "away" for player in squad], bool),
        alive=np.array([getattr(frame.ball_state, "value", "") != "dead" for frame in frames]),
    )
    return match_from(tracks)
