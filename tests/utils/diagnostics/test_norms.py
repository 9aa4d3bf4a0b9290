import math

import pytest
import torch
from torch import nn

from utils.diagnostics.debugger import DebuggerLog, measure_norms
from utils.diagnostics.landscape import Landscape
from utils.diagnostics.residuals import ResidualSum
from utils.diagnostics.settings import DebuggerConfig
from utils.diagnostics.variance import Variances
from utils.training.records import ArrayLog
from utils.training.task import Outcome


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.add = nn.Linear(2, 1, bias=False), ResidualSum()
        self.layer.weight.data = torch.tensor([[3.0, 4]])

    def forward(self, batch):
        self.add(batch["x"], 2 * batch["x"])
        return Outcome((self.layer(batch["x"]).square().sum() / 2, len(batch["x"])))


def norms(rows=1):
    line = Line()
    landscape = Landscape(line, [{"x": torch.tensor([[1.0, 2]] * rows)}], micro_batch_size=1)
    optimizer = torch.optim.SGD(line.parameters(), 0.1)
    return measure_norms(landscape, DebuggerConfig(residuals=True), optimizer)


@pytest.mark.parametrize("rows", [1, 4])
def test_known_norms(rows):
    record = norms(rows)
    found = [record[f"{kind}_norms_sql2"]["layer.weight"] for kind in ("param", "grad", "update")]
    assert found == pytest.approx([25, 605, 6.05])
    assert record["intermediate_norms"]["layer"] == pytest.approx(11 * rows**0.5)
    assert record["residual_activations"]["add"] ** 2 == pytest.approx([5 * rows, 20 * rows])


def test_the_log_is_one_tree_that_a_resume_continues(tmp_path):
    log = DebuggerLog(tmp_path / "debugger", save_every=5)
    for step in (0, 5, 7):
        log.append(step, norms())
    (tree,) = ArrayLog(tmp_path / "debugger").read()
    assert tree["step"].tolist() == [0, 5]
    assert tree["grad_norms_sql2"]["layer.weight"].tolist() == [605, 605]
    assert tree["residual_activations"]["add"].shape == (2, 2)
    ready_made = {"param_norms_sql2": {"layer.weight": 1.0, "other": 2.0}}
    DebuggerLog(tmp_path / "debugger", last_step=4).append(3, ready_made, loss=0.5)
    (tree,) = ArrayLog(tmp_path / "debugger").read()
    assert (tree["step"].tolist(), tree["global_param_norm_sql2"].tolist()) == ([0, 3], [25, 3])
    assert tree["loss"].tolist() == pytest.approx([math.nan, 0.5], nan_ok=True)


def test_known_variances():
    model = nn.ParameterDict({"w": torch.ones(1), "zero": torch.zeros(1)})
    variances, optimizer = Variances(model, 0.5), torch.optim.SGD(model.parameters(), 0.1)
    for gradient in (1.0, 3.0):
        model["w"].grad = torch.tensor([gradient])
        with variances.around_update(torch.tensor(True)):
            optimizer.step()
    report = variances.report()
    assert {name: figures["w"] for name, figures in report.items()} == pytest.approx(
        {"grad_var": 1.6875, "update_var": 0.016875, "param_norm": 0.6, "update_ratio": 0.028125},
        abs=1e-5,
    )
    assert math.isnan(report["update_ratio"]["zero"])
