import gc

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from tests.helpers import WALK, tiny


def frames_kept():
    gc.collect()
    pieces = (each for each in gc.get_objects() if type(each) is SingleAgentEpisode)
    return sum(len(piece) for piece in pieces if piece.is_reset and isinstance(piece.get_observations(0), dict))


def test_a_long_episodes_frames_are_let_go_but_its_return_is_whole(trainer_for, models):
    trainer = trainer_for(tiny(models, env=WALK, env__kwargs={"lengths": [150]}))
    trainer.iterate()
    early, rows = frames_kept(), [trainer.iterate() for _ in range(7)]
    assert frames_kept() <= early
    rows += [trainer.iterate() for _ in range(2)]
    assert (rows[-1]["episodes"], rows[-1]["episode_length"]) == (8, 150)
    assert np.isclose(rows[-1]["task_return"], 150)
