"""An agent step's CPU time against stock MiniWorld-FourRooms, in turns, with captions and with resets.

python -m benchmarks.worlds.cost
"""

import statistics
import time

import gymnasium as gym

from helm_rllib.envs.miniworld.opengl import import_miniworld

ROUNDS, STEPS = 30, 60


def turn(env: gym.Env, seed: int) -> float:
    """Seconds for a step in a new scene, with its share of the reset in an episode of full length."""
    env.action_space.seed(seed)
    started = time.process_time()
    env.reset(seed=seed)
    reset, steps, is_over = time.process_time(), 0, False
    while steps < STEPS and not is_over:
        steps, is_over = steps + 1, any(env.step(env.action_space.sample())[2:4])
    length = getattr(env.unwrapped, "STEPS", None) or env.get_wrapper_attr("max_episode_steps")
    return float((time.process_time() - reset) / steps + (reset - started) / length)


def main() -> None:
    import_miniworld()
    names = ["MiniWorld-FourRooms-v0", *(name for name in gym.registry if name.startswith("helm_rllib/"))]
    envs = [gym.make(name, disable_env_checker=True) for name in names]
    rounds = [[turn(env, seed) for env in envs] for seed in range(1 + ROUNDS)][1:]
    stock = [each[0] for each in rounds]
    for name, own in zip(names, zip(*rounds, strict=True), strict=True):
        low, _, high = statistics.quantiles((a / b for a, b in zip(own, stock, strict=True)), n=4)
        print(f"{name}: {1000 * statistics.fmean(own):.2f} ms, {sum(own) / sum(stock):.2f}x ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
