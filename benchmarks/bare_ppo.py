"""A PPO with nothing but torch, and no task: the yardstick of devices.py."""

import torch
from simulator import Pucks
from torch import nn
from torch.distributions import Normal

GAMMA, LAMBDA, CLIP = 0.99, 0.95, 0.2


def iterations(device, envs, rollout, minibatch, epochs, hidden):
    """Yields after each rollout and its update. Nothing is read back from the device."""

    def network(outputs):
        layers = (nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh())
        return nn.Sequential(*layers, nn.Linear(hidden, outputs)).to(device)

    def distribution(states):
        means, log_stds = actor(states).chunk(2, dim=1)
        return Normal(means, log_stds.exp(), validate_args=False)

    @torch.no_grad()
    def collect():
        steps = []
        for _ in range(rollout):
            states = env.state.clone()
            chosen = distribution(states)
            # Unlike `sample`, this does not wait for the device to check the deviations.
            actions = chosen.rsample()
            rewards = env.step(actions)
            env.reset(ended := env.episode_length_buf >= env.max_episode_length)
            densities = chosen.log_prob(actions).sum(1)
            steps.append((states, actions, densities, critic(states)[:, 0], rewards, ended))
        *seen, values, rewards, ended = map(torch.stack, zip(*steps, strict=True))
        advantages, later, carried = torch.empty_like(values), critic(env.state)[:, 0], 0
        for t in reversed(range(rollout)):
            discount = GAMMA * ~ended[t]
            carried = rewards[t] + discount * (later + LAMBDA * carried) - values[t]
            advantages[t], later = carried, values[t]
        scaled = (advantages - advantages.mean()) / advantages.std()
        return [column.flatten(0, 1) for column in (*seen, scaled, advantages + values)]

    env, actor, critic = Pucks(envs, device), network(4), network(1)
    parameters = [*actor.parameters(), *critic.parameters()]
    adam = torch.optim.Adam(parameters, 3e-4, fused=True)
    while True:
        columns = collect()
        for _ in range(epochs):
            for picks in torch.randperm(envs * rollout, device=device).split(minibatch):
                states, actions, old, advantages, returns = (column[picks] for column in columns)
                ratio = (distribution(states).log_prob(actions).sum(1) - old).exp()
                gain = torch.minimum(
                    ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages
                )
                adam.zero_grad()
                (0.5 * (critic(states)[:, 0] - returns).square() - gain).mean().backward()
                nn.utils.clip_grad_norm_(parameters, 0.5)
                adam.step()
        yield
