"""A task with an image, whose offline policy has weights that a run keeps."""

import gymnasium as gym
import numpy as np

SHAPE = (1, 17, 17)


class Corridor(gym.Env):
    """Walk down a corridor, which the image shows from above."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 255, SHAPE, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = 0
        return self.step(0)[::4]

    def step(self, action):
        self.row = int(np.clip(self.row + 2 * action - 1, 0, SHAPE[1] - 1))
        image = np.zeros(SHAPE, np.uint8)
        image[:, self.row :: 2] = 255
        return image, 0.0, False, False, {"row": self.row}


class Habit:
    """The same logits in every state."""

    def __init__(self, logits):
        self.logits = np.float32(logits)

    def distribution(self, state):
        return np.tile(self.logits, (len(state.steps), 1))

    def arrays(self):
        return {"logits": self.logits}

    def with_arrays(self, arrays):
        return Habit(arrays["logits"])


# The stored run was trained with the opposite habit, which it has to remember.
habit = Habit([1, -1])
