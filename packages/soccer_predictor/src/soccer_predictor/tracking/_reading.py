"""One call that reads a real match."""

from pathlib import Path

import twtl
from soccer_predictor._errors import SoccerError
from soccer_predictor.tracking._match import Match
from soccer_predictor.tracking._providers import PROVIDERS, read_provider
from soccer_predictor.tracking._table import Layout, read_positions


def read_match(*files: str | Path, provider: str = "table", layout: Layout | None = None) -> Match:
    """A match from one plain table, or from a provider's two files, which need no `layout`."""
    paths = [Path(file) for file in files]
    if provider not in ("table", *PROVIDERS):
        raise SoccerError(f"Unknown provider {provider!r}. Choose table, {', '.join(PROVIDERS)}.")
    if provider == "table" and len(paths) != 1:
        raise SoccerError("A plain table is one file. For two, name the provider.")
    if provider != "table" and layout not in (None, Layout()):
        raise SoccerError(f"{provider}'s files give their own rate, pitch and origin.")
    try:
        if provider == "table":
            return read_positions(paths[0], layout or Layout())
        return read_provider(provider, paths)
    except twtl.TwtlError as error:
        raise SoccerError(str(error)) from None
    except SoccerError as error:
        raise SoccerError(f"{', '.join(map(str, paths))}: {error}") from error.__cause__
