"""More kinds of table, as in `tables`: classes that overlap, cross, or lie close for their spacing."""

import numpy as np

from tests.support.tables import apart, arc, box, disc, plane, sphere


def _turned(random, rows):
    return rows @ np.linalg.qr(random.normal(size=(rows.shape[1],) * 2))[0]


def _along(random, size, corners, deviation):
    """Records spread evenly along a path through complex `corners`."""
    lengths = np.append(0, np.cumsum(abs(np.diff(corners))))
    return random.normal(plane(np.interp(random.uniform(0, lengths[-1], size), lengths, corners)), deviation)


def crossing_ellipses(random):
    return [
        center + _turned(random, random.normal(0, [random.uniform(1.5, 3), 0.3], (300, 2)))
        for center in apart(random, random.integers(3, 10), 2.5)
    ]


def rays(random):
    count = random.integers(3, 6)
    turns = np.exp(2j * np.pi * (np.arange(count) + random.uniform(0, 0.4, count)) / count)
    return [random.normal(plane(turn * random.gamma(1.5, 1, 400)), 0.08) for turn in turns]


def _worms(random, width, count, size, gap):
    for center in apart(random, count, gap, width):
        heading = sphere(random, 1, width) + np.cumsum(random.normal(0, 0.2 / width**0.5, (50, width)), 0)
        path = np.cumsum(heading / np.linalg.norm(heading, axis=1, keepdims=True), axis=0) / 6
        steps = random.integers(50, size=size)
        yield random.normal(center + (path - path.mean(axis=0))[steps], 0.3 + steps[:, None] / 50)


def fuzzy_worms(random):
    return list(_worms(random, 2, 20, 1000, 5))


def wide_worms(random):
    return list(_worms(random, random.choice([16, 48]), 15, 1000, random.choice([1.0, 1.6])))


def measurements(random):
    """Unequal, skewed classes with no dip between them, rounded, and with a column that is seldom set."""
    width, classes = random.integers(6, 12), []
    for share in random.dirichlet(np.full(6, 2.0)):
        size = 20 + int(1500 * share)
        center = random.normal(0, 2, width) * (random.random(width) < 0.4)
        rows = np.exp(random.normal(center, random.uniform(0.7, 1.3, width), (size, width)) / 5)
        classes.append(np.column_stack([rows.round(2), random.random(size) < 0.012]))
    return classes


def wide_overlap(random):
    width, count = random.choice([10, 30, 64]), random.integers(2, 12)
    return [random.normal(center, 1, (4000 // count, width)) for center in 3 * sphere(random, count, width)]


def walls(random):
    paths = [
        [0, 10, 10 + 10j, 2 + 10j],
        [1.2j, 8.8j, 8.8 + 8.8j, 8.8 + 3j],
        [1.2 + 7.6j, 1.2 + 1.2j, 8 + 1.2j],
    ]
    paths += [[2.5 + 7.5j, 7.5 + 7.5j, 7.5 + 2.5j], [2.5 + 2.5j, 2.5 + 6j], [4 + 3j, 6 + 3j, 6 + 6j, 4 + 6j]]
    sizes = (int(random.uniform(25, 70) * abs(np.diff(path)).sum()) for path in paths)
    return [
        _along(random, size, np.array(path), 0) + box(random, size, [0, 0], [0.6, 0.6])
        for size, path in zip(sizes, paths, strict=True)
    ]


def sparse_spirals(random):
    count, turns = random.integers(2, 4), random.uniform(9, 15)
    angles = random.uniform(3, 3 + turns, (count, 500))
    return [
        random.normal(plane(turn * np.exp(1j * (turn + 2 * np.pi * arm / count))), 0.05)
        for arm, turn in enumerate(angles)
    ]


def coils(random):
    angles = random.uniform(0, random.uniform(10, 20), (2, 600))
    wires = [
        random.normal(np.column_stack([plane(side * 4 * np.exp(1j * turn)), turn]), 0.2)
        for side, turn in zip((1, -1), angles, strict=True)
    ]
    return [*wires, random.normal([0, 0, 6], [0.5, 0.5, 2], (400, 3))]


def merging_bells(random):
    return [
        center + _turned(random, random.normal(0, random.uniform(0.6, 1.3, 2), (330, 2)))
        for center in apart(random, random.integers(4, 16), 2.9)
    ]


def lumpy_trails(random):
    trails = np.cumsum(random.normal(0, 0.02, (4, 2000, 2)), axis=1)
    return [trail - trail.mean(axis=0) + at for trail, at in zip(trails, apart(random, 4, 3), strict=True)]


def uneven_shapes_in_noise(random):
    """The last class is the noise."""
    spots = [complex(*center) for center in apart(random, 6, 3)]
    shapes = [arc(random, 400, spot, 1, random.uniform(0, 1) + np.array([0, 1]), 0.08) for spot in spots[:2]]
    shapes += [disc(random, 300, spot, random.uniform(0.4, 1.2)) for spot in spots[2:4]]
    shapes += [random.normal([at.real, at.imag], random.uniform(0.1, 0.4), (250, 2)) for at in spots[4:]]
    rows = np.vstack(shapes)
    return [*shapes, box(random, 450, rows.min(axis=0), rows.max(axis=0))]


def long_bands(random):
    length, size = random.choice([8, 20, 40]), random.choice([600, 2500])
    return [box(random, size, [0, y], [length, y + 1]) for y in np.arange(random.integers(2, 4)) * 1.5]


def bells_of_many_sizes(random):
    return [
        random.normal(center, 10 ** random.uniform(-1, 0.2), (random.integers(100, 900), 2))
        for center in apart(random, 8, 6)
    ]


def nested_shells(random):
    sizes = random.integers(500, 2000, 3)
    return [random.normal(r * sphere(random, size, 3), 0.06) for r, size in enumerate(sizes, start=1)]


def one_ring(random):
    return [arc(random, random.choice([400, 3000]), 0, 1, (0, random.choice([1, 2])), 0.08)]


def one_skewed(random):
    size = random.choice([300, 3000]), random.choice([2, 5])
    return [random.gamma(3, 1, size) if random.random() < 0.5 else random.standard_t(5, size)]


def zigzags(random):
    corners = np.arange(8) + 1j * (np.arange(8) % 2) * random.uniform(0.8, 2)
    return [_along(random, random.integers(350, 900), corners + 1.5j * row, 0.05) for row in range(3)]


def slabs_with_gradients(random):
    rows = [np.column_stack([2 * random.beta(1, 1.7, 600), random.uniform(0, 3, 600)]) for _ in range(2)]
    return [rows[0] + [0.12, 0], -rows[1] + [-0.12, 3]]


def topic_counts(random):
    topics = random.dirichlet(np.full(20, 0.8), random.integers(3, 8))
    return [random.multinomial(30, topic, 400).astype(float) for topic in topics]


def latent_factors(random):
    return [
        random.normal(center + random.normal(size=(500, 2)) @ random.normal(0, 0.7, (2, 16)), 0.7)
        for center in 3.5 * sphere(random, random.integers(2, 7), 16)
    ]


def bananas(random):
    bends = random.normal(size=(6, 400))
    return [
        center + _turned(random, random.normal(np.column_stack([1.3 * bend, 0.4 * bend**2]), 0.25))
        for center, bend in zip(apart(random, 6, 4), bends, strict=True)
    ]


def satellites(random):
    moons = 3.2 * np.exp(2j * np.pi * np.arange(5) / 5)
    return [disc(random, 1500, 0, 2), *(disc(random, random.integers(40, 200), at, 0.5) for at in moons)]


def crossing_planes(random):
    return [_turned(random, random.normal(0, [2, 2, 0.1, 0.1], (600, 4))) for _ in range(3)]


def bells_in_a_cube(random):
    corners = np.indices((4, 4, 3)).reshape(3, -1).T * random.uniform(4.5, 6)
    return [random.normal(corner, 1, (200, 3)) for corner in corners]


def tiles(random):
    return [box(random, random.integers(200, 600), at, at + 1) for at in 1.2 * np.argwhere(np.ones((3, 3)))]


def waves(random):
    x = np.linspace(0, 14, 200)
    return [
        _along(random, 700, x + 1j * (np.sin(x) + 1.4 * row), 0.1) for row in range(random.integers(2, 5))
    ]


KINDS = (
    *(crossing_ellipses, rays, fuzzy_worms, wide_worms, measurements, wide_overlap, walls, sparse_spirals),
    *(coils, merging_bells, lumpy_trails, uneven_shapes_in_noise, long_bands, bells_of_many_sizes),
    *(nested_shells, one_ring, one_skewed),
)
# These were first scored when the design was all but final, and no constant is fitted to them.
KEPT_ASIDE = (
    *(zigzags, slabs_with_gradients, topic_counts, latent_factors, bananas, satellites, crossing_planes),
    *(bells_in_a_cube, tiles, waves),
)
