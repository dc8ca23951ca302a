"""What timings.py runs through Python, and the makers of its inputs: `timed_jobs.py NAME SIZE`.

Each job imports what it uses, since that is part of its time.
"""

import sys
from pathlib import Path

import numpy as np

RNG = np.random.default_rng(0)
MISSION = "[H^8 z > 0.3 & abs(speed) < 0.9]^[5,120] * [H^4 z < -0.2]^[0,80]"
SWING = """
env = "Acrobot-v1"
observation = ["cos1", "sin1", "cos2", "sin2", "speed1", "speed2"]
formula = "[H^2 cos1 < 0.5]^[0,150] * [cos1 < 0]^[0,150]"
"""


def mission(semantics="window"):
    import twtl

    return twtl.parse(MISSION, semantics)


def waves(*shape):
    phase = RNG.uniform(0, 0.2, shape).cumsum(axis=-1)
    return {"z": np.sin(phase), "speed": np.cos(phase)}


def every_start(n):
    mission().robustness_signal({"z": RNG.random(n), "speed": RNG.random(n)})


def satisfied(n):
    mission("eager").satisfied(waves(n, 202))


def mean_robustness(n):
    mission().mean_robustness(waves(n, 202))


def monitor(n):
    follower = mission("eager").monitor()
    for z, speed in zip(*(column.tolist() for column in waves(n).values()), strict=True):
        if follower.update({"z": z, "speed": speed}).verdict is not None:
            follower.reset()


def follow(follower, n):
    for z, speed in zip(*(column.T for column in waves(n, 202).values()), strict=True):
        follower.update({"z": z, "speed": speed})


def batch_monitor(n):
    follow(mission("eager").monitor(n), n)


def progress(n):
    import twtl

    follow(twtl.Progress(mission(), n), n)


def lateness(n):
    mission().lateness(waves(n, 202))


def learn_deadlines(n):
    import twtl

    bad = {name: column[:, ::-1] for name, column in waves(n // 2, 202).items()}
    twtl.learn_deadlines(mission("eager"), waves(n // 2, 202), bad)


def automaton(n):
    import twtl

    twtl.parse(f"[H^20 A]^[0,{n}] * [H^3 (B | C)]^[0,{n // 2}]", "eager").automaton().minimized()


def errand(cells):
    """A square grid, and a mission to visit two of its corners."""
    import twtl

    side = round(cells**0.5)
    marks = np.full((side, side), ".")
    marks[0, -1], marks[-1, 0] = "A", "B"
    task = twtl.parse(f"[H^2 A]^[0,{side + 9}] * [H^2 B]^[0,{2 * side + 9}]", "eager")
    return task, twtl.grid_world("\n".join(map("".join, marks))), (0, 0)


def plan(n):
    import twtl

    assert twtl.plan(*errand(n)).satisfied


def verify(n):
    import twtl

    assert not twtl.verify(*errand(n))


def strategies(n):
    from hypothesis import HealthCheck, given, settings

    import twtl
    from twtl.strategies import satisfying

    formula = twtl.parse(f"[H^8 z > 0.3]^[0,{n}] * [H^4 z < 0]^[0,{n}]")

    @settings(max_examples=20, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(satisfying(formula))
    def holds(trace):
        assert formula.satisfied(trace)

    holds()


def train(n):
    import tempfile

    import appo

    with tempfile.TemporaryDirectory() as folder:
        appo.train("swing.toml", steps=n, out=folder)


def play(env, act, steps, begin=lambda: None):
    observation, _ = env.reset(seed=0)
    for _ in range(steps):
        observation, _, terminated, truncated, _ = env.step(act(observation))
        if terminated or truncated:
            observation, _ = env.reset()
            begin()


def agent(n):
    import gymnasium as gym

    import appo

    trained = appo.load("run")
    play(gym.make("Acrobot-v1"), trained, n, trained.reset)


def wrapper(n):
    import appo

    play(appo.make_env("swing.toml", steps=n), lambda _: int(RNG.integers(3)), n)


def vector_wrapper(n):
    import gymnasium as gym

    import appo

    inner = gym.make_vec("Acrobot-v1", n, vectorization_mode="sync")
    envs = appo.VectorTaskWrapper(inner, "swing.toml", steps=10**6)
    envs.reset(seed=0)
    for _ in range(300):
        envs.step(RNG.integers(3, size=n))


def task(n):
    Path("swing.toml").write_text(SWING)
    Path(f"shown{n}.toml").write_text(f'{SWING}demonstrations = "shown{n}.npz"')


def log(n):
    import polars

    if not Path(f"log{n}.csv").exists():
        columns = waves(n + 1)
        columns["z"][:-30] *= 0.4
        columns["z"][-30:] = 1
        frame = polars.DataFrame({"time": np.arange(n + 1) / 50, **columns, "mode": "auto"})
        frame.write_csv(f"log{n}.csv", float_precision=4)
        frame.write_parquet(f"log{n}.parquet")


def match(minutes):
    """22 wandering players at 25 Hz. The ball goes from one to another, and out each minute."""
    import polars

    if Path(f"match{minutes}.csv").exists():
        return
    frames = np.arange(minutes * 60 * 25)
    homes = RNG.uniform(-25, 25, (22, 2)) + np.repeat([[-15, 0], [15, 0]], 11, axis=0)
    places = homes + 5 * np.sin(frames[:, None, None] * RNG.uniform(0.002, 0.01, (22, 2)))
    turn, phase = np.divmod(frames, 75)
    owners = RNG.integers(11, size=turn[-1] + 2) + 11 * (np.arange(turn[-1] + 2) // 5 % 2)
    flown = np.clip(phase / 25 - 2, 0, 1)[:, None]
    ball = (1 - flown) * places[frames, owners[turn]] + flown * places[frames, owners[turn + 1]]
    names = ["ball", *(f"{team}_{number}" for team in ("home", "away") for number in range(11))]
    values = np.concatenate([ball[:, None], places], axis=1).reshape(len(frames), -1)
    frame = polars.DataFrame(values, [f"{name}_{axis}" for name in names for axis in "xy"])
    status = polars.Series("ball_status", np.where(frames % 1500 < 1400, "alive", "dead"))
    frame.with_columns(status).write_csv(f"match{minutes}.csv", float_precision=2)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
