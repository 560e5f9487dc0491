"""Tables with known classes, of many kinds and sizes. Four come with scikit-learn.

Each kind takes a random generator and returns its classes, as a list of arrays of rows.
"""

import numpy as np
from sklearn import datasets


def table(kind, seed):
    random = np.random.default_rng(seed)
    classes = kind(random)
    labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    order = random.permutation(len(labels))
    return np.concatenate(classes)[order], labels[order]


def _by_class(X, labels):
    return [X[labels == label] for label in np.unique(labels)]


def plane(places):
    return np.column_stack([places.real, places.imag])


def apart(random, count, gap, width=2):
    """Centres that are packed closely, with no two nearer than `gap`."""
    centers, side = [np.zeros(width)], gap
    while len(centers) < count:
        new, side = random.uniform(-side, side, width), side * 1.002
        if np.linalg.norm(np.array(centers) - new, axis=1).min() > gap:
            centers.append(new)
    return centers


def box(random, size, low, high):
    return random.uniform(low, high, (size, len(low)))


def disc(random, size, center, radius):
    return plane(center + radius * np.sqrt(random.random(size)) * np.exp(2j * np.pi * random.random(size)))


def arc(random, size, center, radius, angles, deviation):
    places = center + radius * np.exp(1j * np.pi * random.uniform(*angles, size))
    return random.normal(plane(places), deviation)


def sphere(random, size, width):
    directions = random.normal(size=(size, width))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def few_small_bells(random):
    width = random.integers(2, 5)
    centers = apart(random, random.integers(3, 8), 5, width)
    return [random.normal(center, 1, (random.integers(25, 60), width)) for center in centers]


def many_small_bells(random):
    return [random.normal(center, 1, (random.integers(40, 110), 2)) for center in apart(random, 30, 4.3)]


def crowded_bells(random):
    return [random.normal(center, 1, (300, 2)) for center in apart(random, random.integers(50, 100), 4)]


def overlapping_bells(random):
    return [
        center + random.normal(size=(330, 2)) @ (np.eye(2) + random.normal(0, 0.2, (2, 2)))
        for center in apart(random, 12, 3.7)
    ]


def bells_along_a_curve(random):
    along = np.arange(80) * 9.0
    return [random.normal([x, 40 * np.sin(x / 35)], 1, (400, 2)) for x in along]


def unequal_bells(random):
    return [
        random.normal(center, random.uniform(0.4, 1.6), (int(10 ** random.uniform(1.5, 3)), 2))
        for center in apart(random, 6, 7)
    ]


def bells_in_noise(random):
    """The last class is the noise."""
    width, deviation = random.choice([2, 2, 5, 12]), random.choice([0.05, 0.15])
    bells = [random.normal(center, deviation, (600, width)) for center in apart(random, 5, 2, width)]
    return [*bells, random.uniform(-4, 4, (random.choice([300, 1000, 2500]), width))]


def wide_bells(random):
    width = random.choice([8, 20, 60])
    size = random.choice([60, 400])
    return [random.normal(center, 1, (size, width)) for center in 5 * sphere(random, 5, width)]


def moons(random):
    size = random.choice([100, 300])
    return [arc(random, size, 0, 1, (0, 1), 0.08), arc(random, 300, 1 + 0.45j, 1, (1, 2), 0.06)]


def spirals(random):
    size = random.choice([110, 400])
    turn = 7 * np.sqrt(np.linspace(0.05, 1, size))
    arms = (turn * np.exp(1j * (turn + 2 * np.pi * arm / 3)) for arm in range(3))
    return [random.normal(plane(arm), 0.08) for arm in arms]


def rings(random):
    size = random.choice([200, 1500])
    return [arc(random, size, 0, radius, (0, 2), 0.08) for radius in (1, 2, 3)]


def bridged_discs(random):
    bridge = random.normal(np.column_stack([np.linspace(1, 1.7, 8), np.zeros(8)]), 0.03)
    return [
        np.vstack([disc(random, 170, 0, 1), bridge]),
        disc(random, 130, 2.6, 0.9),
        disc(random, 270, 0.5 + 2.7j, 1.3),
        disc(random, 40, 3 + 2j, 0.45),
    ]


def bars_and_ball(random):
    return [
        box(random, 200, [0, 0], [4, 0.8]),
        box(random, 100, [0, 1.5], [0.8, 5]),
        random.normal([3, 3], 0.4, (100, 2)),
    ]


def core_and_shell(random):
    return [random.normal(0, 0.08, (400, 3)), random.normal(sphere(random, 400, 3), 0.03)]


def dense_beside_sparse(random):
    return [random.normal(0, 0.3, (100, 2)), random.normal([5, 2], 1.5, (100, 2))]


def stripes(random):
    return [random.normal(box(random, 1200, [0, y], [10, y]), 0.09) for y in np.arange(3) * 0.7]


def touching_balls(random):
    width, size = random.integers(2, 4), random.choice([50, 120])
    return [
        center + sphere(random, size, width) * random.random((size, 1)) ** (1 / (width - 0.5))
        for center in apart(random, 4, 2.2, width)
    ]


def ball_in_a_cup(random):
    return [disc(random, 100, 0.2j, 0.75), arc(random, 160, 0, 1.45, (1.05, 1.95), 0.2)]


def bells_in_a_ring(random):
    bells = [random.normal([x, 0], 0.2, (100, 2)) for x in (-0.5, 0.5)]
    return [*bells, arc(random, 110, 0, 1.4, (-0.3, 1.3), 0.05)]


def narrow_gap(random):
    return [box(random, 500, [0, 0], [2, 3]), box(random, 500, [2.3, 0], [4.3, 3])]


def one_bell(random):
    return [random.normal(size=(random.choice([150, 1000, 8000]), random.choice([2, 4, 12])))]


def one_box(random):
    return [box(random, random.choice([200, 1000, 8000]), [0, 0], [1, random.choice([1, 3])])]


def hosts(random):
    """Unit vectors of hashed services: each role has a few, some shared, and each host has quirks."""
    size, classes = random.choice([60, 400, 3000]), []
    for share in random.dirichlet(np.full(7, 1.5)):
        used = np.append(random.choice(128, random.integers(3, 8), replace=False), [0, 1])
        rows = (random.random((5 + int(share * size), 128)) < 0.006) * random.random(128)
        amounts = random.lognormal(random.normal(0, 0.3, len(used)), 0.25, (len(rows), len(used)))
        rows[:, used] += amounts * (random.random(amounts.shape) < 0.95)
        classes.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return classes


def iris(_):
    return _by_class(*datasets.load_iris(return_X_y=True))


def wine(_):
    return _by_class(*datasets.load_wine(return_X_y=True))


def digits(_):
    return _by_class(*datasets.load_digits(return_X_y=True))


def heavy_tails(random):
    return [center + random.standard_t(4, (500, 2)) for center in apart(random, 5, 7)]


def skewed(random):
    return [center + random.gamma(2, 1, (300, 3)) for center in apart(random, 4, 7, 3)]


def touching_diamonds(random):
    turn = np.array([[1, 1], [-1, 1]])
    return [box(random, 400, [0, 0], [1, 1]) @ turn + [shift, 0] for shift in (0, 2)]


def random_walks(random):
    paths = (np.cumsum(np.exp(1j * np.cumsum(random.normal(0, 0.15, 60)))) for _ in range(12))
    return [
        random.normal(center + plane(random.choice(path - path.mean(), 4000)), 1.5)
        for center, path in zip(apart(random, 12, 55), paths, strict=True)
    ]


def curves_in_many_columns(random):
    basis = np.linalg.qr(random.normal(size=(24, 2)))[0].T
    return [random.normal(arc(random, 1500, 0, radius, (0, 2), 0.05) @ basis, 0.02) for radius in (1, 2)]


def mixed_units(random):
    units = 10 ** random.uniform(-2, 3, 6)
    return [random.normal(center, 1, (150, 6)) * units for center in 5 * sphere(random, 4, 6)]


def breast_cancer(_):
    return _by_class(*datasets.load_breast_cancer(return_X_y=True))


KINDS = (
    *(few_small_bells, many_small_bells, overlapping_bells, bells_along_a_curve, unequal_bells, wide_bells),
    *(moons, spirals, rings, bridged_discs, bars_and_ball, core_and_shell, dense_beside_sparse, stripes),
    *(touching_balls, ball_in_a_cup, bells_in_a_ring, narrow_gap),
    *(bells_in_noise, crowded_bells, one_bell, one_box, hosts, iris, wine, digits),
    *(heavy_tails, skewed, touching_diamonds, random_walks),
    *(curves_in_many_columns, mixed_units, breast_cancer),
)
