"""The published HELMv2 recipe as a contender: all envs in one process, every frame through CLIP, no cache.

Its cost per step is constant and high, so a turn is one vector step, and that step's share of a PPO update on a
minibatch of full size. It has our envs, which are faster than the stock ones.
"""

import time
from typing import Any

import numpy as np
import open_clip
import torch
from torch import Tensor

import helm_rllib
from benchmarks.speed.plain_transformer import PlainTransformerXL
from benchmarks.speed.turns import Clock
from helm_rllib.agent.policy import Policy, PolicySpec
from helm_rllib.envs.task import Task
from helm_rllib.frozen.images import Preprocessing, preprocess, settle_batch_norms
from helm_rllib.frozen.transformer_xl import WT103, random_weights, token_table

CLIP_INPUT = Preprocessing(224, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD, crop=True)


class Recipe:
    def __init__(self, experiment: Any) -> None:
        self.settings = experiment.algorithm
        self.envs: list[Any] = [helm_rllib.make_env(experiment) for _ in range(experiment.resources.envs)]
        self.frames = [env.reset(seed=seed)[0]["image"] for seed, env in enumerate(self.envs)]
        self.clip = open_clip.model._build_vision_tower(1024, open_clip.get_model_config("RN50")["vision_cfg"], True)
        with torch.no_grad():
            settle_batch_norms(self.clip, torch.nn.Module.__call__, CLIP_INPUT)
        weights = dict(random_weights(WT103))
        self.token_mean, self.token_std = token_table(WT103, weights).moments()
        self.transformer = PlainTransformerXL(WT103, weights, len(self.envs), experiment.memory.length)
        (height, width, _), actions = self.frames[0].shape, self.envs[0].action_space.n
        task = Task(height, width, actions, reads_goal=False).spec
        self.policy = Policy(PolicySpec(task, experiment.policy.encoder, history_width=1024))
        self.optimiser = torch.optim.AdamW(self.policy.parameters(), self.settings.learning_rate)

    @torch.no_grad()
    def step(self) -> dict[str, Tensor]:
        images = torch.from_numpy(np.stack(self.frames))
        z = self.clip(preprocess(images, CLIP_INPUT).contiguous())
        history = self.transformer((z - z.mean(dim=0)) / (z.std(dim=0) + 1e-8) * self.token_std + self.token_mean)
        logits, values, _ = self.policy.step({"image": images, "history": history})
        actions = (choices := torch.distributions.Categorical(logits=logits)).sample()
        rewards = torch.zeros(len(actions))
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, _ = env.step(int(actions[index]))
            if terminated or truncated:
                observation, _ = env.reset()
                self.transformer.forget(index)
            self.frames[index], rewards[index] = observation["image"], float(reward)
        taken = {"actions": actions, "log_p": choices.log_prob(actions), "advantages": rewards - values[:, 0]}
        return {"image": images, "history": history, "returns": rewards, **taken}

    def learn(self, batch: dict[str, Tensor]) -> None:
        settings = self.settings
        for _ in range(settings.epochs):
            logits, values, _ = self.policy.step({key: batch[key] for key in ("image", "history")})
            choices = torch.distributions.Categorical(logits=logits)
            ratios = (choices.log_prob(batch["actions"]) - batch["log_p"]).exp()
            advantages = (batch["advantages"] - batch["advantages"].mean()) / (batch["advantages"].std() + 1e-8)
            clipped = ratios.clamp(1 - settings.clip_range, 1 + settings.clip_range)
            gain = (
                torch.min(ratios * advantages, clipped * advantages) + settings.entropy_coefficient * choices.entropy()
            )
            self.optimiser.zero_grad()
            (settings.value_coefficient * (values[:, 0] - batch["returns"]).square() - gain).mean().backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), settings.max_gradient_norm)
            self.optimiser.step()


def main(clock: Clock) -> None:
    experiment = clock.experiment
    recipe, copies = Recipe(experiment), experiment.algorithm.rollout_length // experiment.algorithm.minibatches
    clock.end_turn(0)
    while True:
        step = recipe.step()
        started = time.perf_counter()
        recipe.learn({name: torch.cat([tensor] * copies) for name, tensor in step.items()})
        clock.end_turn(len(recipe.envs), uncounted_seconds=(1 - 1 / copies) * (time.perf_counter() - started))


if __name__ == "__main__":
    main(Clock())
