"""R2D2's policy, errors and priorities."""

import torch
from torch import Tensor

EVALUATION_EPSILON = 1e-3
_EPSILON = 1e-3  # of the value rescaling


def q_values(advantages: Tensor, values: Tensor) -> Tensor:
    """[..., A], [..., 1] -> [..., A]."""
    return values + advantages - advantages.mean(dim=-1, keepdim=True)


def epsilon_greedy(advantages: Tensor, epsilons: Tensor) -> Tensor:
    """The log-probabilities of that policy. [B, A], and [B] or [1] -> [B, A]."""
    actions = advantages.shape[1]
    best = torch.nn.functional.one_hot(advantages.argmax(dim=1), actions)
    return torch.log((1 - epsilons[:, None]) * best + epsilons[:, None] / actions)


def squash(x: Tensor) -> Tensor:
    """The value rescaling h."""
    return x.sign() * ((x.abs() + 1).sqrt() - 1) + _EPSILON * x


def unsquash(x: Tensor) -> Tensor:
    """Its inverse, in a form that does not cancel in float32."""
    w = x.abs() + 1 + _EPSILON
    return x.sign() * ((2 * w / (1 + (1 + 4 * _EPSILON * w).sqrt())).square() - 1)


def td_errors(
    online: Tensor,
    target: Tensor,
    actions: Tensor,
    rewards: Tensor,
    discounts: Tensor,
    real: Tensor,
    n_step: int,
    greedy: Tensor | None = None,
) -> Tensor:
    """n-step double Q errors [B, T], from Q values [B, T + 1, A] and the rest [B, T].

    The horizon shortens at the end of each row's real steps. Padding has the error 0. `greedy` [B, T + 1] names the
    actions to bootstrap from, if they are not the best of `online`.
    """
    with torch.no_grad():
        greedy = online.argmax(dim=2) if greedy is None else greedy
        returns = bootstrap = unsquash(target.gather(2, greedy[..., None])[..., 0])
        for _ in range(n_step):
            further = torch.where(real, rewards + discounts * returns[:, 1:], bootstrap[:, :-1])
            returns = torch.cat([further, bootstrap[:, -1:]], dim=1)
    return torch.where(real, squash(returns[:, :-1]) - online[:, :-1].gather(2, actions[..., None])[..., 0], 0)


def priorities(errors: Tensor, real: Tensor, mix: float) -> Tensor:
    """[B, T] -> [B]: a mix of each sequence's largest and mean error."""
    sizes = errors.detach().abs()
    return mix * sizes.amax(dim=1) + (1 - mix) * sizes.sum(dim=1) / real.sum(dim=1)


def epsilon_ladder(envs: int, base: float, spread: float) -> Tensor:
    """[envs], from `base` down to base^(1 + spread)."""
    return torch.pow(base, 1 + spread * torch.arange(envs) / max(1, envs - 1))
