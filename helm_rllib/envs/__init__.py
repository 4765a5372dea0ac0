"""Importing this registers the env ids `helm_rllib/...`. Its modules, the adapters of other envs too, are internal."""

import gymnasium

_PLAYROOM, _CITY = "helm_rllib.envs.playroom.tasks", "helm_rllib.envs.city.task"

gymnasium.register("helm_rllib/PlayroomLift-v0", f"{_PLAYROOM}:Lift")
gymnasium.register("helm_rllib/PlayroomPut-v0", f"{_PLAYROOM}:Put")
gymnasium.register("helm_rllib/PlayroomFind-v0", f"{_PLAYROOM}:Find")
gymnasium.register("helm_rllib/City-v0", f"{_CITY}:City")
gymnasium.register("helm_rllib/CitySmall-v0", f"{_CITY}:SmallCity")
gymnasium.register("helm_rllib/City-v1", f"{_CITY}:NearCity")
gymnasium.register("helm_rllib/CitySmall-v1", f"{_CITY}:SmallNearCity")
