"""stable-baselines3's PPO as a contender, with our envs, CNN and settings. A turn is an iteration."""

from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

import helm_rllib
from benchmarks.speed.turns import Clock
from helm_rllib.networks.cnn import SmallCNN
from helm_rllib.specs import Entry


class OurCnn(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        network = SmallCNN(None, Entry("image", (*space.shape[1:], 3)))
        super().__init__(space, network.features)
        self.network = network

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.network(images.permute(0, 2, 3, 1))
        return features


def main(clock: Clock) -> None:
    experiment = clock.experiment

    def make() -> gym.Env:
        env: Any = helm_rllib.make_env(experiment)
        return gym.wrappers.TransformObservation(env, lambda whole: whole["image"], env.observation_space["image"])

    model = PPO(
        "CnnPolicy",
        DummyVecEnv([make] * experiment.resources.envs),
        n_steps=experiment.algorithm.rollout_length,
        batch_size=experiment.batch_size // experiment.algorithm.minibatches,
        n_epochs=experiment.algorithm.epochs,
        ent_coef=experiment.algorithm.entropy_coefficient,
        policy_kwargs={
            "features_extractor_class": OurCnn,
            "net_arch": {"pi": [128], "vf": [256]},
            "activation_fn": torch.nn.ReLU,
        },
        device="cpu",
    )

    def iterate() -> int:
        model.learn(experiment.batch_size, reset_num_timesteps=False)
        return int(experiment.batch_size)

    clock.repeat(iterate)


if __name__ == "__main__":
    main(Clock())
