import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from utils.diagnostics.curvature import measure_curvature
from utils.diagnostics.lanczos import lanczos, ritz_pairs, spectral_density
from utils.diagnostics.landscape import Landscape
from utils.diagnostics.settings import CurvatureConfig
from utils.training.task import Outcome


class Quadratic(nn.Module):
    """sum(diagonal x^2) / 2 + slope . x, where each batch brings a slope."""

    def __init__(self, diagonal, at):
        super().__init__()
        self.diagonal, self.x = torch.tensor(diagonal), nn.Parameter(torch.tensor(at))

    def forward(self, batch):
        return Outcome((self.diagonal @ self.x.square() / 2 + batch["slope"][0] @ self.x, 1))


class Fit(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, batch):
        nats = F.cross_entropy(self.model(batch["x"]), batch["y"], reduction="sum")
        return Outcome((nats, len(batch["y"])))


def quadratic(diagonal=(1.0, 2, 3), at=(1.0, 1, 1), slopes=None):
    objective = Quadratic(diagonal, at)
    batches = [{"slope": torch.tensor([s])} for s in slopes or [[0.0] * len(at)]]
    return Landscape(objective, batches), torch.optim.SGD(objective.parameters(), 0.01)


def measure(problem, **settings):
    return measure_curvature(*problem, CurvatureConfig(**settings))


def network(inputs, width, *middle):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), *middle, nn.Linear(width, 3))
    return model, [{"x": torch.randn(12, inputs), "y": torch.randint(3, (12,))} for _ in range(3)]


def test_lanczos_on_a_known_quadratic():
    tridiagonal = lanczos(quadratic()[0].hessian_times, torch.ones(3), 60).tridiagonal
    assert np.diag(tridiagonal) == pytest.approx([2, 2, 2], abs=1e-5)
    assert np.diag(tridiagonal, 1) == pytest.approx([0.816497, 0.577350], abs=1e-5)
    assert np.array(ritz_pairs(tridiagonal)) == pytest.approx(
        np.array([[1, 2, 3], [1 / 3] * 3]), abs=1e-5
    )
    points = np.linspace(0, 4, 401)
    density = spectral_density(tridiagonal, points, 0.1)
    assert (density.sum() / 100, density[200]) == pytest.approx((1, 3.98942 / 3), abs=1e-4)


def test_the_records_of_a_known_quadratic():
    record = measure(
        quadratic(), num_eval_draws=1, compute_stats=True, compute_interps=True, num_points=3
    )
    assert record["tridiag_hess"].shape == (3, 3)
    assert record["max_eig_hess"] == pytest.approx(3, abs=1e-5)
    weights = ritz_pairs(record["tridiag_hess_grad_overlap"])[1]
    assert weights == pytest.approx([1 / 14, 4 / 14, 9 / 14], abs=1e-5)
    for name in ("norm1", "overlap0", "norm_u1", "fb_overlap0"):  # At rate 1, SGD's update is g.
        assert record[name] == pytest.approx(14)
    assert (record["quad1"], record["quad_u1"], record["quad_noise0"]) == pytest.approx((36, 36, 0))
    assert record["loss1"][1:] == pytest.approx([3, 3.387023], abs=1e-5)
    assert abs(record["hTg"][:, 0]) == pytest.approx(np.array([3, 2, 1]) / 14**0.5, abs=1e-5)
    assert np.diff(record["loss_hvec0"], 2) == pytest.approx([3 * 0.01], abs=1e-5)


def test_the_largest_eigenvalue_is_signed_and_a_zero_gradient_is_skipped():
    record = measure(quadratic((-5.0, 1), (0.0, 0)))
    assert record["max_eig_hess"] == pytest.approx(1, abs=1e-5)
    assert "tridiag_hess_grad_overlap" not in record


def test_lanczos_stops_when_nothing_is_left_and_survives_nan():
    assert measure(quadratic((2.0, 2, 2)))["tridiag_hess"] == pytest.approx(np.array([[2]]))
    assert np.isnan(measure(quadratic((np.nan, 2, 2)), compute_stats=True)["max_eig_hess"])


def test_the_gradient_covariance():
    problem = quadratic((0.0, 0), (1.0, 1), slopes=[[2.0, 1], [0.0, 1]])
    assert [problem[0].covariance_times(v).tolist() for v in torch.eye(2)] == [[1, 0], [0, 0]]
    record = measure(problem, eval_gradient_covariance=True, compute_stats=True, num_eval_draws=2)
    assert (record["max_eig_cov"], record["max_eig_hess"]) == pytest.approx((1, 0), abs=1e-5)
    assert abs(record["cTg"][0]) == pytest.approx([2 / 5**0.5, 0, 0.5**0.5], abs=1e-5)


def test_eigenvalues_agree_with_a_dense_hessian():
    model, batches = network(3, 4)
    landscape = Landscape(Fit(model), batches, micro_batch_size=5)
    x, y = (torch.cat([batch[name] for batch in batches]) for name in "xy")

    def loss(flat):
        w1, b1, w2, b2 = flat.split([12, 4, 12, 3])
        return F.cross_entropy((x.double() @ w1.view(4, 3).T + b1).tanh() @ w2.view(3, 4).T + b2, y)

    dense = torch.autograd.functional.hessian(loss, landscape.point.double())
    exact = torch.linalg.eigvalsh(dense).numpy()
    found = lanczos(landscape.hessian_times, torch.randn(31), 60)
    ends = [0, 1, 2, -3, -2, -1]
    assert ritz_pairs(found.tridiagonal)[0][ends] == pytest.approx(exact[ends], rel=1e-4)
    top, bottom = found.eigenvectors(1).double()
    torch.testing.assert_close(dense @ top, exact[-1] * top, atol=1e-4, rtol=0)
    torch.testing.assert_close(dense @ bottom, exact[0] * bottom, atol=1e-4, rtol=0)


def test_eigenvalues_agree_with_curvlinops():
    from curvlinops import HessianLinearOperator
    from scipy.sparse.linalg import eigsh

    model, batches = network(40, 64, nn.Linear(64, 64), nn.Tanh())
    record = measure((Landscape(Fit(model), batches), None), eval_hess_grad_overlap=False)
    twin = copy.deepcopy(model).double()
    data = [(batch["x"].double(), batch["y"]) for batch in batches]
    operator = HessianLinearOperator(twin, nn.CrossEntropyLoss(), list(twin.parameters()), data)
    theirs = np.sort(eigsh(operator.to_scipy(), 4, which="BE", return_eigenvectors=False))
    assert ritz_pairs(record["tridiag_hess"])[0][[0, 1, -2, -1]] == pytest.approx(theirs, rel=1e-4)


def test_with_dropout_the_hessian_is_one_symmetric_operator():
    model, batches = network(3, 8, nn.Dropout(0.5))
    landscape = Landscape(Fit(model), batches)
    u, v = torch.randn(2, len(landscape.point))
    before = torch.get_rng_state()
    torch.testing.assert_close(u @ landscape.hessian_times(v), v @ landscape.hessian_times(u))
    assert torch.get_rng_state().equal(before)
    other = Landscape(Fit(model), batches, seed=1)
    assert not torch.allclose(other.hessian_times(v), landscape.hessian_times(v))
