"""Measures the world model's test error on the published task, and on two tasks with actions.

Run: python benchmarks/world.py
"""

import numpy as np
from common import format_mean_and_range
from recording import record_table

import xorcube as xc

SEEDS = range(3)
PUBLISHED_ERROR_BY_K = {7: 0.137, 6: 0.174, 5: 0.366}


def evaluate_published_task(k):
    """The default model's codes have a large offset, so compare it on decoded observations."""
    errors = []
    for seed in SEEDS:
        train, test = np.split(xc.datasets.make_two_sines(640, 8, random_state=seed), [512])
        published = xc.recipe("published-world", k=k, random_state=seed).fit(train)
        codes = published.encode(test[:, 1:])
        code_mse = np.square(published.predict(test[:, :-1]) - codes).mean()
        models = [published]
        for predictor in "linear", None:
            models.append(xc.WorldModel(k, predictor=predictor, random_state=seed).fit(train))
        observation_errors = [1 - model.score(test) for model in models]
        errors.append([code_mse / np.square(codes).mean(), *observation_errors])
    cells = [format_mean_and_range(values, ".3f") for values in np.transpose(errors)]
    return [k, PUBLISHED_ERROR_BY_K[k], *cells]


def simulate_pendulum(n_trajectories, rng, n_steps=20):
    """Return the observations (cosine, sine, angular velocity) and the torques."""
    angle = rng.uniform(-3, 3, n_trajectories)
    velocity = rng.uniform(-2, 2, n_trajectories)
    torques = rng.normal(size=(n_trajectories, n_steps))
    observations = [np.c_[np.cos(angle), np.sin(angle), velocity]]
    for torque in torques.T:
        velocity = velocity + 0.05 * (15 * np.sin(angle) + 10 * torque)
        angle = angle + 0.05 * velocity
        observations.append(np.c_[np.cos(angle), np.sin(angle), velocity])
    return np.stack(observations, axis=1), torques


def simulate_bump(n_trajectories, rng, n_steps=20):
    """Return a bump on a ring of 64 cells, and the actions that move it by -4, 0 or 4 cells."""
    actions = rng.choice(["left", "stay", "right"], (n_trajectories, n_steps))
    displacements = np.select([actions == "right", actions == "left"], [4.0, -4.0])
    positions = np.c_[rng.uniform(0, 64, n_trajectories), displacements].cumsum(axis=1)
    return np.exp(4 * np.cos(np.pi * (np.arange(64) - positions[..., None]) / 32)), actions


def evaluate_action_task(name, simulate, predictor):
    scores = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        train, train_actions = simulate(100, rng)
        test, test_actions = simulate(50, rng)
        model = xc.WorldModel(predictor=predictor, random_state=seed)
        model.fit(train, actions=train_actions)
        final_codes = model.rollout(test[:, 0], test_actions)[:, -1]
        scores.append(
            [
                model.score(test, actions=test_actions),
                model.score(test, actions=rng.permutation(test_actions)),
                # No public method scores a rollout with the column weights of `score`.
                model.codec_.compute_explained_variance(test[:, -1], final_codes),
            ]
        )
    errors = 1 - np.mean(scores, axis=0)
    return [name, predictor or "default", *(f"{error:.2g}" for error in errors)]


def main():
    header = ["k", "published figure", "published-world: codes", "observations"]
    rows = map(evaluate_published_task, PUBLISHED_ERROR_BY_K)
    record_table("world-model", [*header, "linear", "default"], rows, thread_count=None)
    rows = [
        evaluate_action_task(name, simulate, predictor)
        for name, simulate in {"pendulum": simulate_pendulum, "bump": simulate_bump}.items()
        for predictor in ("linear", "lcn", None)
    ]
    header = ["task", "predictor", "next observation", "actions shuffled", "after 20 steps"]
    record_table("world-model-actions", header, rows, thread_count=None)


if __name__ == "__main__":
    main()
