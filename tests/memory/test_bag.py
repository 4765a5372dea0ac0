import numpy as np

from helm_rllib.memory.bag import Bag, fit_bag


def test_the_whitening_by_hand():
    # The distinct rows have the variances 6 and 2/3, so the ridge is 1/3. A repeat changes nothing.
    embeddings = np.array([[4, 1], [-2, 1], [1, 2], [1, 0], [4, 1], [4, 1]], np.float32)
    statistics = fit_bag(embeddings, components=2)
    assert statistics["bag_mean"].tolist() == [1, 1]
    np.testing.assert_allclose(abs(statistics["bag_whitening"]), [[0, (19 / 3) ** -0.5], [1, 0]], atol=1e-6)
    np.testing.assert_allclose(abs(fit_bag(embeddings, 1)["bag_whitening"]), [[(19 / 3) ** -0.5], [0]], atol=1e-6)
    assert np.isfinite(fit_bag(embeddings[:1], 2)["bag_whitening"]).all()


def test_a_frame_counts_once_an_episode_and_the_sum_stays_bounded():
    bag = Bag({"bag_mean": np.ones(1, np.float32), "bag_whitening": np.full((1, 1), 2, np.float32)}, envs=2)

    def step(frames, ages):
        return bag.step([bytes([x]) for x in frames], np.array(frames, np.float32)[:, None], np.array(ages))[
            :, 0
        ].tolist()

    assert step([2, 0], [0, 0]) == [0.5, -0.5]
    assert step([3, 0], [1, 1]) == [1.5, -0.5]
    assert step([2, 2], [2, 0]) == [1.5, 0.5]
    assert step([99, 0], [3, 1]) == [2, 0]
