"""MLP ensembles in JAX and torch that do the work of scikit-learn's MLP.

Each member has Glorot weights, its own shuffle, an L2 penalty and Adam at 0.001.
``fit`` functions return a function from rows to ``(member, row, output)``.
"""

from functools import cache
from itertools import pairwise

import numpy as np

ALPHA = 1e-4


def starting_layers(work, random):
    widths = [work.n_features, *work.hidden, work.n_classes or 1]
    layers = []
    for fan_in, fan_out in pairwise(widths):
        bound = np.sqrt(6 / (fan_in + fan_out))
        shapes = [(work.n_members, fan_in, fan_out), (work.n_members, fan_out)]
        layers.append([random.uniform(-bound, bound, s).astype("f4") for s in shapes])
    return layers


def batches(work, random):
    order = np.tile(np.arange(work.n_rows, dtype="i4"), (work.n_members, 1))
    for _ in range(work.n_epochs):
        if work.batch_size < work.n_rows:
            order = random.permuted(order, axis=1)
        for start in range(0, work.n_rows, work.batch_size):
            yield order[:, start : start + work.batch_size]


def forward(layers, X, activation):
    for weights, bias in layers[:-1]:
        X = activation(X @ weights + bias)
    return X @ layers[-1][0] + layers[-1][1]


def penalty(layers, n_rows):
    return ALPHA / 2 / n_rows * sum((weights**2).sum() for weights, _ in layers)


@cache
def jax_step(work):
    """Clear this cache to have the next fit compile again."""
    import jax
    import optax

    activation, optimiser = getattr(jax.nn, work.activation), optax.adam(1e-3)

    def loss(layers, X, y):
        outputs = forward(layers, X, activation)
        if work.n_classes:
            losses = optax.softmax_cross_entropy_with_integer_labels(outputs, y)
        else:
            losses = optax.l2_loss(outputs[:, 0], y)
        return losses.mean() + penalty(layers, len(X))

    def step(layers, state, X, y, rows):
        slopes = jax.vmap(jax.grad(loss))(layers, X[rows], y[rows])
        updates, state = optimiser.update(slopes, state)
        return optax.apply_updates(layers, updates), state

    return jax.jit(step, donate_argnums=(0, 1)), optimiser, activation


def fit_jax(work, X, y):
    import jax

    random = np.random.default_rng(0)
    step, optimiser, activation = jax_step(work)
    layers, X, y = jax.device_put((starting_layers(work, random), X, y))
    state = optimiser.init(layers)
    for rows in batches(work, random):
        layers, state = step(layers, state, X, y, rows)
    jax.block_until_ready(layers)
    return lambda X: np.asarray(
        jax.vmap(lambda own: forward(own, X, activation))(layers)
    )


def fit_torch(work, X, y):
    import torch

    random, activation = np.random.default_rng(0), getattr(torch, work.activation)
    layers = [
        [torch.tensor(values, requires_grad=True) for values in layer]
        for layer in starting_layers(work, random)
    ]
    X, y = torch.tensor(X), torch.tensor(y)

    def loss(layers, X, y):
        outputs = forward(layers, X, activation)
        if work.n_classes:
            error = torch.nn.functional.cross_entropy(outputs, y)
        else:
            error = ((outputs[:, 0] - y) ** 2).mean() / 2
        return error + penalty(layers, len(X))

    optimiser = torch.optim.Adam([p for layer in layers for p in layer], fused=True)
    for rows in map(torch.from_numpy, batches(work, random)):
        optimiser.zero_grad()
        torch.func.vmap(loss)(layers, X[rows], y[rows]).sum().backward()
        optimiser.step()

    def predict(X):
        outputs = torch.func.vmap(lambda own: forward(own, torch.tensor(X), activation))
        return outputs(layers).detach().numpy()

    return predict
