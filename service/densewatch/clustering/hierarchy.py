"""The default offline step: the peaks of a density hierarchy over weighted micro-clusters."""

import numpy as np

from densewatch.arrays import Floats, Floats32, Ints
from densewatch.clustering import tuning
from densewatch.clustering.index import gather
from densewatch.clustering.summary import NOISE, MicroClusters
from densewatch.clustering.table import pool_moments
from densewatch.jit import kernel

P = dict(
    cap=8.0,
    smooth=1 / 400,
    least=8.0,
    res=0.02,
    share=0.004,
    rel=0.55,
    fence=3.0,
    gap=1.0,
    reach=1.0,
    minfence=1.3,
    z=0.0,
    spread=1.0,
)


def _cores(micro, axis_weights):
    points = micro.centers / micro.scales
    weights = np.minimum(micro.weights, P["cap"] * np.median(micro.weights))
    r2 = (axis_weights * micro.variances / micro.scales**2).sum(axis=1)
    squares = _squares(np.ascontiguousarray(points.T), np.ascontiguousarray(axis_weights.T))
    mass = min(max(P["least"], P["smooth"] * weights.sum()), weights.sum())
    floor = P["res"] * tuning.extent(points) * np.sqrt(axis_weights.mean())
    cores = np.sqrt(_core_squares(squares, r2, weights, mass) + floor**2 + 1e-200)
    return squares, weights, r2, cores


def reaches(micro, axis_weights):
    _, _, r2, cores = _cores(micro, axis_weights)
    return np.maximum(P["reach"] * cores, 2.5 * np.sqrt(r2))


def group(micro, axis_weights, granularity, mu):
    squares, weights, r2, cores = _cores(micro, axis_weights)
    a, b, levels = _spanning_tree(squares, cores**2, P["gap"] ** 2, np.sqrt(r2) * P["spread"])
    order = np.argsort(levels, kind="stable")
    least = max(mu or P["least"], P["share"] * weights.sum() / granularity**2)
    groups, joined = _peaks(
        a[order], b[order], levels[order], weights, cores**2, least, P["rel"] / granularity, P["z"]
    )
    logs = np.log(cores)
    for g in np.unique(groups[groups >= 0]):
        members = np.flatnonzero(groups == g)
        low, mid, high = np.quantile(
            logs[members], [0.1, 0.5, 0.75], weights=weights[members], method="inverted_cdf"
        )
        fence = mid + max(P["fence"] * (mid - low), np.log(P["minfence"]))
        groups[members[0.5 * np.log(joined[members]) > fence]] = NOISE
    members = groups >= 0
    groups[members] = np.unique(groups[members], return_inverse=True)[1]
    return groups


@kernel
def _squares(columns, axis_weights):
    d, n = columns.shape
    out = np.zeros((n, n), np.float32)
    for i in range(n):
        row = out[i]
        for axis in range(d):
            value, column = columns[axis, i], columns[axis]
            w, ws = axis_weights[axis, i], axis_weights[axis]
            for j in range(n):
                row[j] += (column[j] - value) ** 2 * max(w, ws[j])
    return out


@kernel
def _core_squares(squares, r2, weights, mass):
    n = len(r2)
    out = np.zeros(n)
    near, held = np.empty(n + 1), np.empty(n + 1)
    for i in range(n):
        size, total, limit = 0, 0.0, np.inf
        for j in range(n):
            value = squares[i, j] + r2[j]
            if value < limit:
                place = size
                while place and near[place - 1] > value:
                    near[place], held[place] = near[place - 1], held[place - 1]
                    place -= 1
                near[place], held[place] = value, weights[j]
                size += 1
                total += weights[j]
                while total - held[size - 1] >= mass:
                    size -= 1
                    total -= held[size]
                if total >= mass:
                    limit = near[size - 1]
        left = mass
        for k in range(size):
            out[i] += near[k] * min(left, held[k]) / mass
            left -= held[k]
    return out


@kernel
def _spanning_tree(squares, cores, gap, r):
    n = len(cores)
    a, b, levels = np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1)
    best, source, done = np.full(n, np.inf), np.zeros(n, np.int64), np.zeros(n, np.bool_)
    i = 0
    for e in range(n - 1):
        done[i] = True
        low, nxt = np.inf, 0
        for j in range(n):
            if not done[j]:
                level = max(cores[i], cores[j], gap * max(np.sqrt(squares[i, j]) - r[i] - r[j], 0.0) ** 2)
                if level < best[j]:
                    best[j], source[j] = level, i
                if best[j] < low:
                    low, nxt = best[j], j
        a[e], b[e], levels[e] = source[nxt], nxt, low
        i = nxt
    return a, b, levels


@kernel
def _peaks(a, b, levels, weights, cores, least, rel, z):
    n = len(weights)
    root, nxt, last = np.arange(n), np.full(n, -1), np.arange(n)
    W, S = weights.copy(), weights * cores
    groups, joined = np.full(n, -1), cores.copy()
    frozen = np.zeros(n, np.bool_)
    count = 0
    for e in range(n - 1):
        p, q = a[e], b[e]
        rp, rq = root[p], root[q]
        level = levels[e]
        ep, eq = W[rp] - S[rp] / level, W[rq] - S[rq] / level
        sp = frozen[rp] or (ep >= least and ep >= rel * W[rp] + z * np.sqrt(W[rp]))
        sq = frozen[rq] or (eq >= least and eq >= rel * W[rq] + z * np.sqrt(W[rq]))
        if sp and sq:
            for r in (rp, rq):
                if not frozen[r]:
                    m = r
                    while m >= 0:
                        groups[m] = count
                        m = nxt[m]
                    count += 1
            frozen[rp] = frozen[rq] = True
        if W[rq] > W[rp] if frozen[rp] == frozen[rq] else frozen[rq]:
            p, q, rp, rq = q, p, rq, rp
        m = rq
        while m >= 0:
            if not frozen[rq]:
                groups[m] = groups[p]
                if not sq and (frozen[rp] or sp):
                    joined[m] = level
            root[m] = rp
            m = nxt[m]
        nxt[last[rp]] = rq
        last[rp] = last[rq]
        W[rp] += W[rq]
        S[rp] += S[rq]
    if count == 0 and W[root[0]] >= least:
        groups[:] = 0
    return groups, joined
