"""Time what a task adds to a step of a torch simulator, through `appo.SimulatorTask`.

    python benchmarks/simulator.py

A step asks for both kinds of end and the reward, resets the episodes that ended, and asks for the
progress. A figure is the mean of 400 steps: CPU time on the CPU, and wall time on a GPU.
"""

import time

import torch

import appo

COUNT, STEPS = 4096, 400
PLACES = {"near": "norm(place - 0.3) < 0.2", "far": "norm(place + 0.3) < 0.2"}
PLACES |= {"home": "norm(place) < 0.2", "slow": "norm(speed) < 2"}
FORMULAS = {
    "One stage": "[H^5 near]^[0,100]",
    "Three stages": "[H^5 near]^[0,60] * [H^5 far]^[0,60] * [H^5 home]^[0,60]",
    "Three stages with `then`, and a rule": (
        "([H^5 near]^[0,60] then [H^5 far]^[0,60] then [H^5 home]^[0,60]) while slow"
    ),
}


class Pucks:
    """Pucks that are pushed about a plane."""

    step_dt, max_episode_length = 0.05, 200

    def __init__(self, count, device):
        self.num_envs, self.device, self.common_step_counter = count, device, 0
        self.state = torch.zeros(count, 4, device=device)
        self.place, self.speed = self.state.split(2, dim=1)
        self.episode_length_buf = torch.randint(self.max_episode_length, (count,), device=device)

    def step(self, pushes):
        """Move them, and give a reward for being near the middle."""
        self.speed.mul_(0.9).add_(pushes.clamp(-1, 1), alpha=0.3)
        self.place.add_(self.speed, alpha=self.step_dt)
        self.episode_length_buf += 1
        self.common_step_counter += 1
        return -self.place.square().sum(1)

    def reset(self, ended):
        self.state.masked_fill_(ended[:, None], 0)
        self.episode_length_buf.masked_fill_(ended, 0)


def clock(device):
    if device.startswith("cpu"):
        return time.process_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


def milliseconds(formula, device, guided):
    torch.manual_seed(0)
    env, task = Pucks(COUNT, device), appo.Task("pucks", formula, predicates=PLACES)
    scales = [1.0] * len(task.parse(formula).predicates)
    own = appo.SimulatorTask(
        env,
        task,
        lambda env: {"place": env.place, "speed": env.speed},
        crashed=lambda env: env.place.abs().amax(1) > 2,
        **{"steps": 10**12, "scales": scales} if guided else {},
    )
    own.reset()
    times = []
    for _ in range(env.max_episode_length + STEPS):
        env.step(torch.randn(COUNT, 2, device=device))
        start = clock(device)
        ended = own.terminated() | own.truncated()
        own.reward_rate()
        own.reset(ended.nonzero().squeeze(-1))
        own.progress()
        times.append(clock(device) - start)
        env.reset(ended)
    return 1000 * sum(times[-STEPS:]) / STEPS


if __name__ == "__main__":
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(f"{COUNT:,} environments on {device}\n\n| Task | Task reward | With guidance |")
    print("| --- | --- | --- |")
    for name, formula in FORMULAS.items():
        cells = (f"{milliseconds(formula, device, guided):.2f} ms" for guided in (False, True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
