"""Each step of the sampler against plain NumPy, or against its exact distribution."""

from operator import call

import numpy as np
import pytest
from scipy import stats

from rlsvdpp.datasets.ratings import Pairs, canonical_ratings
from rlsvdpp.models.bayes import drift, neighbours, response, variates
from rlsvdpp.models.bayes.groups import group_keys
from rlsvdpp.models.bayes.priors import draw_implicit
from rlsvdpp.models.bayes.sampler import Sampler
from rlsvdpp.models.bayes.vectors import draw_vectors

f4 = np.float32


def random_ratings(n_users=40, n_items=25, levels=True):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((n_users, n_items)) < 0.5)
    values = rng.integers(1, 6, len(users)) if levels else rng.normal(size=len(users))
    times = rng.choice([0, 1, 2, 50, 4000, 1e5, 1e7, 2e7], len(users))
    names = [[str(k) for k in range(count)] for count in (n_users, n_items)]
    return canonical_ratings(users, items, values, times, *names)


@pytest.mark.parametrize(("width", "omega"), [(16, 1.0), (48, 1.0), (32, 1.6)])
def test_a_vector_step_matches_a_naive_gibbs_step(width, omega):
    rng = np.random.default_rng(width)
    starts = np.cumsum([0, 300, 1, 97, 96, 7])
    partners = rng.integers(0, 200, starts[-1], dtype=np.int32)
    features = rng.normal(0, 0.3, (200, width)).astype(f4)
    old, prior_means, noise = rng.normal(0, 0.5, (3, 5, width)).astype(f4)
    precisions = rng.uniform(5, 30, old.shape).astype(f4)
    targets, weights = rng.normal(size=starts[-1]), rng.uniform(0.5, 2, starts[-1]).astype(f4)

    def residuals_of(vectors):
        return targets - (vectors.repeat(np.diff(starts), 0) * features[partners]).sum(1)

    vectors, deviations, residuals = old.copy(), old - prior_means, residuals_of(old).astype(f4)
    draw_vectors(
        vectors, deviations, precisions, starts, partners, features, residuals, weights, noise,
        omega,
    )  # fmt: skip

    for n in range(5):
        rows = slice(starts[n], starts[n + 1])
        x, expected = features[partners[rows]].astype(float), old[n].astype(float)
        a = x.T * weights[rows] @ x + np.diag(precisions[n])
        b = x.T * weights[rows] @ targets[rows] + precisions[n] * prior_means[n]
        for k in range(width):
            mean = (b[k] - np.delete(a[k] * expected, k).sum()) / a[k, k]
            jitter = noise[n, k] * np.sqrt(omega * (2 - omega) / a[k, k])
            expected[k] = omega * mean + (1 - omega) * expected[k] + jitter
        np.testing.assert_allclose(vectors[n], expected, atol=2e-5)
    np.testing.assert_allclose(deviations, vectors - prior_means, atol=1e-6)
    np.testing.assert_allclose(residuals, residuals_of(vectors), atol=1e-5)


def test_an_implicit_step_matches_a_naive_gibbs_step():
    rng = np.random.default_rng(1)
    rated = rng.random((12, 7)) < 0.6
    norms, scales = rng.uniform(0.3, 1.5, (2, 12)).astype(f4)
    precision, implicit_precision = rng.uniform(1, 9, (2, 32)).astype(f4)
    vectors, (implicit, noise) = rng.normal(size=(12, 32)), rng.normal(size=(2, 7, 32)).astype(f4)
    design = rated * norms[:, None]
    expected = implicit.astype(float)
    for j in range(7):
        expected[j] = 0
        total = implicit_precision + precision * (scales * design[:, j] ** 2).sum()
        pull = precision * ((scales * design[:, j]) @ (vectors - design @ expected))
        expected[j] = pull / total + noise[j] / np.sqrt(total)

    deviations = (vectors - design @ implicit).astype(f4)
    draw_implicit(
        implicit, implicit_precision, deviations, precision, norms, scales,
        np.cumsum([0, *rated.sum(0)]), np.nonzero(rated.T)[1].astype(np.int32), noise, 1.0,
        np.zeros((1, 32), f4),
    )  # fmt: skip
    np.testing.assert_allclose(implicit, expected, atol=1e-5)
    np.testing.assert_allclose(deviations, vectors - design @ expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "exact"), [("normals", "norm"), ("exponentials", "expon"), ("uniforms", "uniform")]
)
def test_tabled_variates_are_independent_and_have_their_distribution(name, exact):
    drawn = getattr(variates, name)(np.random.default_rng(0), (50_001, 3))
    assert stats.kstest(drawn.ravel(), exact).pvalue > 0.01
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.eye(3), atol=0.02)


def chain_covariance(links):
    count = len(links)
    return np.array(
        [[links[min(a, b) + 1 : max(a, b) + 1].prod() for a in range(count)] for b in range(count)]
    )


def test_a_bias_chain_is_drawn_from_its_exact_conditional():
    """Forty users of uneven lengths, so that tracks hold several users, and end unevenly."""
    rng, size = np.random.default_rng(2), f4(0.7)
    starts = np.cumsum([0, *rng.integers(1, 5, 39), 20])
    slots, count = drift.slots_of(starts), starts[-1]
    links = rng.uniform(0, 0.99, count).astype(f4)
    links[starts[:-1]] = 0
    moment_of = np.arange(count).repeat(rng.integers(1, 4, count))
    targets, weights = rng.uniform(0.5, 2, (2, len(moment_of))).astype(f4)

    def drawn(noise):
        table = np.zeros((8, slots.max() + 1 + drift.TRACKS), f4)
        table[0, slots], table[1, slots], table[2, slots] = 1, links, noise
        residuals = targets - size
        drift.draw_chains(
            table[:1], np.array([size]), table[1:2], slots[moment_of], residuals, weights,
            table[2:3], table[3:],
        )  # fmt: skip
        chain = table[0, slots]
        np.testing.assert_allclose(residuals, targets - size * chain[moment_of], atol=1e-5)
        return chain

    design = size * np.eye(count)[moment_of]
    covariance = np.linalg.inv(np.linalg.inv(chain_covariance(links)) + design.T * weights @ design)
    mean = drawn(0)
    root = np.column_stack([drawn(unit) - mean for unit in np.eye(count)])
    np.testing.assert_allclose(mean, covariance @ (design.T * weights) @ targets, atol=1e-5)
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-5)


def test_a_user_bias_between_two_moments_is_the_gaussian_conditional():
    moments = drift.Moments(np.array([0, 2]), np.array([100.0, 107.0]), np.array([0, 3, 4]))
    shifts = np.array([[0.5, -0.2], [0.1, 0.3], [-0.4, -0.3]], f4)
    sizes = np.array([0.1, 0.2, 0.3], f4)
    users, times = np.array([0, 0, 0, 0, -1], np.int32), np.array([102.0, 100, 90, 1e30, 102])
    around = moments.around(users, times)
    mean, variance = drift.user_bias_at(around, shifts, sizes)

    between = np.zeros(2)
    for (span, power), shift, size in zip(drift.CHAINS, shifts, sizes, strict=True):
        joint = chain_covariance(np.exp(-((np.array([0, 2, 5]) / span) ** power)))
        slopes = np.linalg.solve(joint[::2, ::2], joint[1, ::2])
        between += slopes @ shift, size**2 * (1 - slopes @ joint[1, ::2])
    np.testing.assert_allclose([mean[0], variance[0]], between, rtol=1e-3)
    np.testing.assert_allclose(mean[[1, 3, 4]], [shifts[:, 0].sum(), 0, 0], atol=5e-3)
    np.testing.assert_allclose(variance[[1, 3, 4]], [0, 0.14, 0.14], atol=1e-4)
    assert around.n_earlier.tolist() == [3, 0, 0, 4, 0]


@pytest.mark.parametrize("level", [0, 1, 2])
def test_latent_scores_settle_on_the_truncated_normal(level):
    rng, count = np.random.default_rng(3), 4000
    edges, score = np.array([[-np.inf, -0.5, 0.4, np.inf]], f4), 0.7
    latents = np.full(count, level - 1, f4)
    residuals = latents - f4(score)
    for _ in range(30):
        response.draw_latents(
            latents, np.full(count, level, np.uint8), edges, np.array([0, count]), residuals,
            np.full(count, 4, f4), rng.standard_exponential(count, f4), rng.random(count, f4),
        )  # fmt: skip
    exact = stats.truncnorm(*(edges[0, level : level + 2] - score) / 0.5, score, 0.5)
    assert stats.kstest(latents, exact.cdf).pvalue > 0.01


def test_cut_points_settle_on_their_exact_posterior():
    rng, n_users = np.random.default_rng(4), 3000
    levels, scores = np.array([0, 1, 1, 1, 2, 2, 3]), np.array([-1, -1.5, -0.4, 0, 0.2, 0.9, 1.1])
    ordered = response.OrderedLevels(np.tile(levels, n_users), np.arange(4.0), n_users)
    ordered.precisions[:] = 2
    residuals = ordered.latents - np.tile(scores, n_users).astype(f4)
    starts, weights = np.arange(n_users + 1) * 7, np.ones(len(residuals), f4)
    for _ in range(80):
        ordered.draw_shard(slice(None), starts, residuals, weights, rng)

    logs = np.stack(np.meshgrid(*[np.linspace(-4, 3, 150)] * 2)).reshape(2, -1)
    middle, endless = ordered.edges[0, 2], np.full(logs.shape[1], np.inf)
    edges = middle + np.array([-endless, -np.exp(logs[0]), 0 * logs[0], np.exp(logs[1]), endless])
    chances = np.diff(stats.norm.cdf(edges[:, None] - scores[:, None]), axis=0)[levels, range(7)]
    posterior = chances.prod(0) * np.exp(-np.square(logs.T - ordered.means).sum(1))
    drawn = np.log(np.diff(ordered.edges[:, 1:-1]))
    np.testing.assert_allclose(drawn.mean(0), logs @ posterior / posterior.sum(), atol=0.03)
    np.testing.assert_allclose(drawn.var(0), np.cov(logs, aweights=posterior).diagonal(), rtol=0.1)


def test_a_ratings_moments_match_the_levels_probabilities():
    cuts, values = np.array([[-1, 0.2, 0.5]], f4), np.array([1, 2, 4, 10.0])
    inputs = np.array([0.3, 0.301], f4), np.full(2, 0.8, f4), np.zeros(2, np.int32), cuts, values
    means, stds, slopes = np.empty((3, 2))
    response.rating_moments(*inputs, means, stds)
    response.rating_slopes(*inputs, slopes)
    chances = np.diff(stats.norm.cdf([-np.inf, *cuts[0], np.inf], 0.3, 0.8))
    mean = chances @ values
    assert [means[0], stds[0] ** 2] == pytest.approx([mean, chances @ (values - mean) ** 2])
    assert slopes[0] == pytest.approx((means[1] - means[0]) / 0.001, rel=1e-2)


@pytest.mark.parametrize("levels", [True, False])
def test_sweeps_keep_the_residuals_in_step_with_every_part(levels):
    train = random_ratings(levels=levels)
    sampler = Sampler(train, 5, np.random.default_rng(0))
    for _ in range(10):
        sampler.sweep(lambda tasks: list(map(call, tasks)))

    around = sampler.drift.moments.around(train.users, train.times)
    fitted = (sampler.users.vectors[train.users] * sampler.items.vectors[train.items]).sum(1)
    fitted += sampler.drift.by_moment(sampler.drift.slot_biases()).sum(0)[around.later - 1]
    keys = group_keys(train.items, train.times, around)
    for group, key in zip(sampler.groups, keys, strict=True):
        fitted += group.effects[np.searchsorted(group.keys, key)]
    latents = (train.values - train.values.mean()) / train.values.std() * response.SPREAD
    if levels:
        latents, edges = sampler.ordered.latents, sampler.ordered.edges[train.users]
        assert np.array_equal((latents[:, None] > edges).sum(1), train.values)
    np.testing.assert_allclose(sampler.residuals, latents - fitted, atol=1e-4)
    assert np.abs(sampler.users.vectors[:, 7:]).max() < 1e-4, "only five factors are in use"


def test_neighbour_terms_match_naive_loops():
    train, rng = random_ratings(), np.random.default_rng(5)
    errors, factors = rng.normal(size=len(train)), rng.normal(size=(train.n_items, 3))
    found = neighbours.find_neighbours(train, train.values, errors, factors, 6)
    users, items = rng.integers(-1, [[train.n_users], [train.n_items]], (2, 200), np.int32)
    times, scores = rng.uniform(0, 100, 200), rng.normal(size=200)

    row_of = np.full((train.n_users, train.n_items), -1)
    row_of[train.users, train.items] = range(len(train))
    rated, table = 1.0 * (row_of >= 0), np.append(errors, 0)[row_of]
    shared, products = rated.T @ rated, table.T @ table
    inverse = np.linalg.inv(shared + 100 * np.eye(train.n_items))
    links = -inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    directions = factors / np.linalg.norm(factors, axis=1, keepdims=True)
    cosines = (directions @ directions.T).clip(0)
    expected = np.zeros((200, neighbours.N_TERMS))
    for query in np.flatnonzero((users >= 0) & (items >= 0)):
        i, close_mass = items[query], 0.01
        for j in np.argsort(-links[i] * (cosines[i] + 0.2))[:6]:
            if (row := row_of[users[query], j]) < 0:
                continue
            link, like, error = max(links[i, j], 0), cosines[i, j] ** 2, errors[row]
            agreement = products[i, j] / (shared[i, j] + 30)
            close_mass += link * like**3
            expected[query, :9] += [
                link * like**3 * error,
                link * like * error,
                link * like * error / np.sqrt(shared[i, j] + 10),
                like * agreement * error,
                link * agreement * error,
                link * (train.values[row] - scores[query]),
                error / (1 + abs(train.times[row] - times[query]) / 60),
                link,
                1,
            ]
        expected[query, 0] /= close_mass
    expected[:, 9] = 1
    np.testing.assert_allclose(found.terms(Pairs(users, items, times), scores), expected, atol=1e-5)
