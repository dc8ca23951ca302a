"""What changes as a run goes on: learning rate, sharpening, guidance and discount."""

from appo._settings import Settings
from appo.reward._guidance import guidance_weight
from appo.reward._shaping import Rates

_SETTLING = 0.8
"""How far success lowers the rate. Near the end of a task, large steps are mostly noise."""
_WEANED = 0.25
"""The success rate below which the task pays too seldom to give up guidance or noise in full."""
_SHARPEN_FROM = 0.3


def learning_rate(settings: Settings, steps: int, success: float) -> float:
    """It falls to zero over the budget, and further as the recent success rate rises."""
    assert settings.learning_rate is not None
    return settings.learning_rate * (1 - steps / settings.steps) * (1 - _SETTLING * success)


def sharpening_rate(settings: Settings, steps: int, success: float) -> float:
    """Noise explores. That is worth less once there is success, and as the budget runs out."""
    late = max(steps / settings.steps - _SHARPEN_FROM, 0) / (1 - _SHARPEN_FROM)
    return late * _weaned(success) if settings.sharpen else 0.0


def shaping_rates(settings: Settings, steps: int, horizon: int, success: float) -> Rates:
    """Guidance pays early, so while it lasts the learner looks only a share of `horizon` ahead."""
    assert settings.gamma is not None
    fading = (1 - guidance_weight(steps / settings.steps)) * _weaned(success)
    guidance = 1 - fading if settings.guidance else 0.0
    reach = max((0.5 if settings.warm_start else 0.25) * (horizon + 1), 10)
    return Rates(settings.gamma - guidance * max(settings.gamma - (1 - 1 / reach), 0), guidance)


def _weaned(success: float) -> float:
    return min(success / _WEANED, 1)
