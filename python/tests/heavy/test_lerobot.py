import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset

import subgoal
from subgoal.lerobot import demonstrations

PAIR = {"dtype": "float32", "shape": (2,), "names": ["x", "y"]}
FEATURES = {
    "observation.state": PAIR,
    "observation.environment_state": PAIR,
    "observation.images.top": {"dtype": "image", "shape": (8, 8, 3), "names": ["height", "width", "channels"]},
    "action": PAIR,
    "next.success": {"dtype": "bool", "shape": (1,), "names": None},
}
EPISODES, FRAMES = 41, 20
TASKS = ["Reach the mug.", "Go home."]


def step_towards(target, hand):
    return np.clip(target - hand, -0.1, 0.1).astype(np.float32)


def picture(hand):
    image = np.full((8, 8, 3), 40, np.uint8)
    image[tuple(np.clip(4 + 4 * hand, 0, 7).astype(int))] = (255, 128, 0)
    return image


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A hand goes to a mug and then back to the origin. In the first episode it goes the wrong way."""
    root, rng = tmp_path_factory.mktemp("sets") / "reach", np.random.default_rng(0)
    dataset = LeRobotDataset.create("local/reach", fps=10, features=FEATURES, root=root, use_videos=False)
    for episode in range(EPISODES):
        hand, mug = rng.uniform(-0.7, 0.7, (2, 2)).astype(np.float32)
        for task, target in zip(TASKS, [mug, 0], strict=True):
            for frame in range(FRAMES):
                action = step_towards(target, hand) * (1 if episode else -1)
                is_won = episode > 0 and task == TASKS[1] and frame == FRAMES - 1
                values = [hand, mug, picture(hand), action, np.array([is_won])]
                dataset.add_frame(dict(zip(FEATURES, values, strict=True), task=task))
                hand = hand + action
        dataset.save_episode()
    dataset.finalize()
    return root


@pytest.fixture(scope="module")
def shown(root):
    with pytest.warns(match=f"1 of {EPISODES} episodes are left out"):
        return demonstrations(LeRobotDataset("local/reach", root=root))


def test_each_task_of_a_successful_episode_is_a_demonstration(shown):
    assert [len(it) for it in shown] == [FRAMES] * 2 * (EPISODES - 1)


def test_the_policy_does_what_each_task_says(shown):
    policy = subgoal.train_policy(shown, chunk=4, steps=2000)
    hand, mug = np.array([-0.3, 0.4]), np.array([0.4, -0.3])
    for task, target in zip(TASKS, [mug, 0], strict=True):
        for step in range(15):
            hand += np.asarray(policy.draw(subgoal.Observation(task, [*hand, *mug]), 1, step))[0, 0]
        assert np.linalg.norm(hand - target) < 0.1


def test_the_verifier_prefers_the_way_to_the_mug(shown):
    verifier = subgoal.train_verifier(shown, chunk=4, steps=500)
    seen = subgoal.Observation(TASKS[0], [-0.3, -0.3, 0.5, 0.5])
    towards, away = verifier.scores(seen, [np.full((4, 2), 0.1), np.full((4, 2), -0.1)])
    assert towards > away


def test_chosen_episodes_columns_and_skills_are_read(root, tmp_path):
    dataset = LeRobotDataset("local/reach", root=root, episodes=[3])
    first, second = demonstrations(dataset, features=["observation.state"], skill=lambda task: task.split()[0])
    (skill, features, *_), action, _ = second._steps[0]
    frame = dataset[FRAMES]
    assert (skill, features, action) == ("Go", frame["observation.state"].tolist(), frame["action"].tolist())
    assert [is_done for *_, is_done in first._steps] == [False] * (FRAMES - 3) + [True] * 3


@pytest.mark.parametrize("column", ["observation.images.top", "observation.joints"])
def test_a_column_with_no_numbers_is_refused_by_name(root, column):
    with pytest.raises(subgoal.InputError, match=f"no numbers under `{column}`; it has observation.state"):
        demonstrations(LeRobotDataset("local/reach", root=root), features=[column])


def test_images_are_encoded_as_a_robot_would_encode_them(root):
    dataset, encoder = LeRobotDataset("local/reach", root=root, episodes=[3]), subgoal.Encoder()
    first, _ = demonstrations(dataset, encoder=encoder)
    (_, features, _, embedding, *_), *_ = first._steps[5]
    frame = dataset[5]
    assert features == frame["observation.state"].tolist()
    seen = picture(frame["observation.state"].numpy())
    assert embedding == encoder.encode({"observation.images.top": seen})._embedding
    with pytest.raises(subgoal.InputError, match="which are \\['observation.images.top'\\]"):
        demonstrations(dataset, encoder=encoder, cameras=["wrist"])
