"""The command soccer. Each subcommand imports what it needs, because torch is slow to."""

import sys
from collections.abc import Callable, Sequence
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import tyro
from tyro.conf import Positional, UseAppendAction

import appo
import soccer_predictor as soccer
from soccer_predictor._storage import SUFFIX, check_new
from soccer_predictor.game._files import add_games
from soccer_predictor.game._frames import Game
from soccer_predictor.game._images import FADE
from soccer_predictor.tracking._match import Match
from soccer_predictor.tracking._table import Layout

Scenario = Literal["attack", "academy", "11v11"]
Provider = Literal["table", "metrica", "metrica-epts", "skillcorner", "sportec"]
FlatLayout = Annotated[Layout, tyro.conf.arg(name="")]
_PLAIN = Layout()


def play(
    scenario: Positional[Scenario] = "attack", out: Path | None = None, steps: int | None = None
) -> None:
    """Go from nothing to a trained agent and a GIF of it. Run it again after an interruption.

    Args:
        scenario: The game to learn.
        out: The run's folder, by default runs/soccer-SCENARIO-appo-0.
        steps: Steps of APPO, by default the task's.
    """
    from soccer_predictor.game._display import MOST_SECONDS
    from soccer_predictor.tasks._showing import show

    changes = {} if steps is None else {"steps": steps}
    run = appo.train(f"soccer-{scenario}", out=out, resume=True, **changes)  # type: ignore[arg-type]
    gif = run.folder / f"agent-{run.summary['steps']}.gif"
    rates = (run.summary[f"{name}_per_1000"] for name in ("passes", "losses"))
    print("{:.1f} passes and {:.1f} losses in 1,000 steps.".format(*rates))
    if scenario == "attack":
        print(f"The agent completes the task in {run.summary['success_rate']:.0%} of its episodes.")
    if not gif.exists():
        frames, number, satisfied = show(run.folder)
        soccer.draw_game(frames, gif, seconds=MOST_SECONDS)
        if scenario == "attack":
            which = "the first that does" if satisfied else "because none up to it does"
            print(f"The GIF shows episode {number}, {which}.")
    print(f"See {gif}.")


def record(
    scenario: Positional[str],
    folder: Positional[Path],
    steps: int = 60_000,
    limit: int | None = None,
    seed: int = 0,
) -> None:
    """Record the expert's games. Run it again to go on, or to add more.

    Args:
        scenario: attack, academy, 11v11, or the engine's own name for a game.
        folder: Where the games go, one file for each.
        steps: How many steps the folder should hold.
        limit: The most steps in a game, by default the scenario's.
        seed: The seed of the engine and of the expert's random actions.
    """
    _summarise(soccer.record(scenario, folder, steps, seed=seed, limit=limit), folder)


def import_(
    files: Positional[tuple[Path, ...]],
    to: Path,
    provider: Provider = "table",
    layout: FlatLayout = _PLAIN,
) -> None:
    """Add a real match's spells of play to a folder of games, once for each team.

    Args:
        files: A table of positions, or the provider's two files.
        to: The folder of games. Spells that it already holds are not added again.
        provider: Whose format the files are in.
    """
    games = soccer.read_match(*files, provider=provider, layout=layout).games()
    if not games:
        raise soccer.SoccerError("The match has no two seconds of unbroken play with the ball.")
    _summarise(add_games(to, games), to)


def draw(
    files: Positional[tuple[Path, ...]],
    out: Path,
    start: float = 0.0,
    seconds: float = 20.0,
    fade: float = FADE,
    period: int | None = None,
    away: bool = False,
    provider: Provider = "table",
    layout: FlatLayout = _PLAIN,
) -> None:
    """Draw a recorded game or a real match.

    Args:
        files: A game's .safetensors file, a table of positions, or the provider's two files.
        out: A new .gif, or a new .png of one moment.
        start: Seconds from the game's or the period's first frame.
        seconds: The length of a GIF.
        fade: The share of its brightness that a pixel keeps each frame. At 0 there is no trail.
        period: Of a real match, by default its first.
        away: Draw the away team of a real match in red, attacking to the right.
        provider: Whose format the files are in.
    """
    frames = _match(files, provider, layout).frames(period, away=away)
    soccer.draw_game(frames, out, start, seconds, fade)
    print(f"Wrote {out}. The team in red attacks to the right, and the ball is green.")


def table(
    files: Positional[tuple[Path, ...]],
    out: Path,
    period: int | None = None,
    away: bool = False,
    provider: Provider = "table",
    layout: FlatLayout = _PLAIN,
) -> None:
    """Write a game's events and positions as a table that `twtl check` reads.

    Args:
        files: A game's .safetensors file, a table of positions, or the provider's two files.
        out: A new .csv or .parquet file.
        period: By default all of them.
        away: Write it as the away team sees it.
        provider: Whose format the files are in.
    """
    check_new(out)
    soccer.write_table(_match(files, provider, layout), out, period, away=away)
    print(f"Wrote {out}, for the {'away' if away else 'home'} team. It attacks towards +x.")


def spells(
    formula: Positional[str],
    files: Positional[tuple[Path, ...]],
    define: UseAppendAction[tuple[str, ...]] = (),
    draw: Path | None = None,
    json: bool = False,
    provider: Provider = "table",
    layout: FlatLayout = _PLAIN,
) -> None:
    """Find each team's spells of play that satisfy a formula.

    Args:
        formula: In TWTL, such as '[received then [in_box]^[0,5s]]^[0,5s] while ours'.
        files: A game's .safetensors file, a table of positions, or the provider's two files.
        define: NAME=FORMULA names a part. It can be repeated.
        draw: A folder for a new picture of each spell.
        json: Print the spells as JSON.
        provider: Whose format the files are in.
    """
    if malformed := [text for text in define if "=" not in text]:
        raise soccer.SoccerError(f"--define takes NAME=FORMULA, and was given {malformed[0]!r}.")
    parts = {name.strip(): text for name, _, text in (part.partition("=") for part in define)}
    match, rows, pictures = _match(files, provider, layout), [], {}
    for period, team in product(match.periods, ("home", "away")):
        frames = match.frames(period, away=team == "away")
        for spell in soccer.find_spells(frames, formula, parts):
            rows.append({"period": period, "start": spell.start, "end": spell.end, "team": team})
            if draw is not None:
                check_new(path := draw / f"{team}-{period}-{spell.start:06.1f}.png")
                pictures[path] = frames, spell
    for path, (frames, spell) in pictures.items():
        soccer.draw_spell(frames, spell, path)
    rows.sort(key=itemgetter("period", "start"))
    lines = ["{team}, period {period}, {start} s to {end} s".format(**row) for row in rows]
    listed = "\n".join(lines) or "No spell satisfies the formula."
    print(msgspec.json.encode({"version": 1, "spells": rows}).decode() if json else listed)


def fit(
    folder: Positional[Path],
    model: Positional[Path],
    view: Literal["trail", "frame", "coordinates"] = "trail",
    goals: bool = False,
    epochs: int = 6,
    seed: int = 0,
    device: str = "cpu",
) -> None:
    """Train a predictor on a folder of games, and score it on those that were held out.

    Args:
        folder: Recorded or imported games.
        model: A new file for the model.
        view: What it sees. The last two are the baselines.
        goals: Foresee goals as well as passes.
        epochs: Passes over the games.
        seed: The seed of the split and of the training.
        device: Where to train, such as cuda.
    """
    check_new(model)
    games = soccer.read_games(folder)
    fitted = soccer.fit(games, view, goals=goals, seed=seed, epochs=epochs, device=device)
    fitted.save(model)
    print(soccer.score(fitted, games))


def score(model: Positional[Path], folder: Positional[Path], json: bool = False) -> None:
    """Score a predictor on the games of a folder that it has not seen.

    Args:
        model: A model's file.
        folder: Recorded or imported games.
        json: Print the figures as JSON, with null for those that are not defined.
    """
    scores = soccer.score(soccer.load_model(model), soccer.read_games(folder))
    print(msgspec.json.encode(scores).decode() if json else scores)


def _match(files: Sequence[Path], provider: str, layout: Layout) -> Match:
    if len(files) == 1 and files[0].suffix == SUFFIX:
        return Match({1: soccer.read_games(files[0])[0].frames}, {})
    return soccer.read_match(*files, provider=provider, layout=layout)


def _summarise(games: Sequence[Game], folder: Path) -> None:
    events = [soccer.find_events(game.frames) for game in games]
    passes, losses = (sum(getattr(e, name).sum() for e in events) for name in ("received", "lost"))
    print(
        f"{len(games):,} games of {sum(map(len, games)):,} frames, with {passes:,} passes and "
        f"{losses:,} turnovers, are in {folder}."
    )


def main(arguments: Sequence[str] | None = None) -> None:
    commands: list[Callable[..., None]] = [play, record, import_, draw, table, spells, fit, score]
    try:
        named = {command.__name__.rstrip("_"): command for command in commands}
        names = (tyro.conf.PositionalMetavarFromFieldName,)
        tyro.extras.subcommand_cli_from_dict(named, prog="soccer", args=arguments, config=names)
    except appo.AppoError as error:
        print(f"soccer: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt as stop:
        print("soccer: Stopped. What was finished is kept.", file=sys.stderr)
        raise SystemExit(128 + getattr(stop, "signal", 2)) from None
