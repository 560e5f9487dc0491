"""Generated shapes in noise, and clusters in subspaces. Noise has the label -1."""

import numpy as np
from scipy.ndimage import distance_transform_edt

WIDTH, HEIGHT = 700, 450
GAP = 18  # between shapes, about as in the Chameleon sets


def shapes(seed, size=10_000, noise=0.08, streaks=True):
    """Six to nine uniform shapes packed together, in uniform noise that thin streaks may cross."""
    random = np.random.default_rng(seed)
    canvas = _pack_shapes(random)
    inside = np.argwhere(canvas >= 0)
    count = int(size * noise)
    streaked = count // 3 if streaks else 0
    along = random.uniform(0, WIDTH, streaked)
    wave = HEIGHT * (0.5 + 0.35 * np.sin(along / random.uniform(50, 120) + random.uniform(0, 6)))
    outside = np.argwhere(canvas < 0)
    X = np.concatenate(
        [
            random.choice(inside, size - count),
            random.choice(outside, count - streaked),
            np.column_stack([along, wave + random.normal(0, 2, streaked)]).astype(int),
        ]
    )
    X = random.permutation(X)
    return X + random.random(X.shape), canvas[X[:, 0], X[:, 1]]


def hard_shapes(seed, size=8000, noise=0.1):
    """Shapes closer together, some three times as dense as others, with straight streaks across them."""
    random = np.random.default_rng(seed)
    canvas = _pack_shapes(random, gap=14)
    inside, outside = np.argwhere(canvas >= 0), np.argwhere(canvas < 0)
    density = (3 ** random.random(canvas.max() + 1))[canvas[canvas >= 0]]
    count = int(size * noise)
    starts, ends = random.uniform(0, HEIGHT - 1, (2, 2))
    along, streak = random.random(count // 2), random.integers(2, size=count // 2)
    heights = starts[streak] + along * (ends - starts)[streak] + random.normal(0, 2, count // 2)
    X = np.concatenate(
        [
            random.choice(inside, size - count, p=density / density.sum()),
            random.choice(outside, count - count // 2),
            np.column_stack([along * WIDTH, heights.clip(0, HEIGHT - 1)]).astype(int),
        ]
    )
    X = random.permutation(X)
    return X + random.random(X.shape), canvas[X[:, 0], X[:, 1]]


def _pack_shapes(random, gap=GAP):
    canvas, wanted, count = np.full((WIDTH, HEIGHT), -1), random.integers(6, 10), 0
    free = np.zeros(canvas.shape, bool)
    free[20:-20, 20:-20] = True
    offsets = np.mgrid[-190:191, -190:191].reshape(2, -1)
    for _ in range(200):
        angle = random.uniform(0, np.pi)
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], np.float32)
        turned = rotation @ offsets.astype(np.float32)
        pixels = offsets[:, _random_shape(random, *turned)]
        places = random.integers(0, (WIDTH, HEIGHT), (300, 2))
        for place in places[_fits(free, pixels[:, None, ::97] + places.T[:, :, None])]:
            if _fits(free, placed := pixels + place[:, None]):
                canvas[tuple(placed)] = count
                free &= distance_transform_edt(canvas < 0) > gap
                count += 1
                break
        if count == wanted:
            break
    return canvas


def _fits(free, pixels):
    return free.take(np.ravel_multi_index(pixels, free.shape, "clip")).all(axis=-1)


def _random_shape(random, u, v):
    length, half_width = random.uniform(70, 170), random.uniform(16, 30)
    ring = abs(np.sqrt(u * u + v * v) - 0.7 * length) < half_width
    return [
        (u / length) ** 2 + (v / (2 * half_width)) ** 2 < 1,
        (abs(u) < length) & (abs(v) < half_width),
        ring,
        ring & (v > -0.2 * length),
        (abs(u) < length) & (abs(v - 35 * np.sin(u / 40)) < 1.2 * half_width),
        (v > -40) & (abs(u) + v < 0.6 * length),
        (abs(u) < length) & (abs(v) < half_width) | (abs(u) < half_width) & (v > 0) & (v < length),
    ][random.integers(7)]


def evolving_shapes(seed, noise, segments=10):
    """The DenStream paper's EDS: segments of 10,000 records, each drawn from one of three sets of shapes."""
    random = np.random.default_rng(seed)
    sets = [shapes(3 * seed + number, 40_000, noise, streaks=False) for number in range(3)]
    for choice in np.cumsum(random.integers(1, 3, segments)) % 3:
        rows = random.choice(40_000, 10_000, replace=False)
        yield sets[choice][0][rows], sets[choice][1][rows]


def subspace_clusters(seed, width, tight, size=10_000, deviation=0.02, noise=0.0):
    """Five clusters, each tight on its own `tight` axes and uniform on the rest, and a mask of them."""
    random = np.random.default_rng(seed)
    preferred = random.permuted(np.tile(np.arange(width) < tight, (5, 1)), axis=1)
    labels = random.integers(5, size=size)
    near = random.normal(random.uniform(0.1, 0.9, (5, width))[labels], deviation)
    labels[random.random(size) < noise] = -1
    return (
        np.where(preferred[labels] & (labels >= 0)[:, None], near, random.random((size, width))),
        labels,
        preferred,
    )
