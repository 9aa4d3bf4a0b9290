import math

import markdown
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from utils.errors import UserError
from utils.training.devices import choose_device
from utils.training.ema import Average
from utils.training.history import History
from utils.training.records import ArrayLog, Table
from utils.training.schedules import build_schedule
from utils.training.settings import ScheduleConfig
from utils.training.summaries import Summaries


def test_the_average_warms_up_and_covers_buffers():
    live = nn.BatchNorm1d(1)
    nn.init.zeros_(live.weight)
    average, seen = Average(live, 0.995), []
    for tensor in (live.weight.data, live.running_mean, live.num_batches_tracked):
        tensor += 1
    for t in range(2):
        average.update(t, torch.tensor(True))
        seen += [average.model.weight.item(), average.model.running_mean.item()]
    assert seen == pytest.approx([0.9, 0.9, 0.981818, 0.981818], abs=1e-6)
    assert average.model.num_batches_tracked == 1


def rates(steps, lr=0.1, **settings):
    schedule = build_schedule(ScheduleConfig(**settings), lr, total_steps=110)
    return [schedule(t)["learning_rate"] for t in steps]


def test_warm_up_and_cosine():
    found = rates([0, 9, 10, 60, 110], name="cosine", warmup_steps=10, final_lr=0.02)
    assert found == pytest.approx([0.01, 0.1, 0.1, 0.06, 0.02])
    assert rates([4, 10, 999], warmup_steps=10) == pytest.approx([0.05, 0.1, 0.1])


@pytest.mark.parametrize(
    ("factors", "steps", "expected"),
    [
        ("constant * linear_warmup * rsqrt_decay", [200, 400, 1600], [0.0025, 0.005, 0.0025]),
        ("constant", [10], [0.1]),
        ("rsqrt_normalized_decay", [0, 1600], [1, 0.5]),
        ("constant*decay_every", [19_999, 40_000], [0.1, 0.025]),
        ("cosine_decay", [0, 50_400, 100_400], [1, 0.5, 1]),
    ],
)
def test_factor_strings(factors, steps, expected):
    assert rates(steps, name="factors", factors=factors, warmup_steps=400) == pytest.approx(
        expected
    )


def test_history():
    history = History()
    for step, value in enumerate([-10, 0.73, 10]):
        history.append("train", "b", step, value)
    history.append("eval", "z", 0, 1)
    history.append("train", "a", 0, 1)
    history.get("train", "b").clear()
    assert (history.modes(), history.metrics("train")) == (["eval", "train"], ["a", "b"])
    assert history.values("train", "b") == [-10, 0.73, 10]
    assert history.values("train", "b", (-1, 1)) == [-1, 0.73, 1]
    assert history.get("test", "b") == []
    history.append("train", "b", 3, math.nan)
    assert history.values("train", "b") == [0] * 4


def test_a_new_name_adds_a_column(tmp_path):
    Table(tmp_path / "t.csv").append({"global_step": 1, "b": 2})
    Table(tmp_path / "t.csv").append({"global_step": 2, "a": 3})
    assert (tmp_path / "t.csv").read_text() == "b,global_step,a\n2,1,\n,2,3\n"
    with pytest.raises(ValueError, match="global_step"):
        Table(tmp_path / "t.csv").append({"a": 1})


def test_a_row_cut_short_by_a_kill_is_dropped(tmp_path):
    (tmp_path / "t.csv").write_text("a,global_step\n5,10\n6,2")
    table = Table(tmp_path / "t.csv")
    table.discard_after(10)
    table.append({"global_step": 20, "a": 6})
    assert (tmp_path / "t.csv").read_text() == "a,global_step\n5,10\n6,20\n"


def test_text_in_a_cell_stays_text(tmp_path):
    table = Table(tmp_path / "t.csv")
    table.append({"global_step": 1, "=name": '=1+1,"x"\ny', "number": -2.5})
    assert table.rows() == [{"'=name": '\'=1+1,"x"\ny', "global_step": "1", "number": "-2.5"}]


def test_text_in_tensorboard_stays_text(tmp_path):
    summaries = Summaries(tmp_path)
    summaries.text("t", "<img src=x>\r```\n\n[a](b) ![c](d)\n# e", 0)
    summaries.close()
    (event,) = EventAccumulator(str(tmp_path)).Reload().Tensors("t/text_summary")
    extensions = ["markdown.extensions.tables", "markdown.extensions.fenced_code"]
    page = markdown.markdown(event.tensor_proto.string_val[0].decode(), extensions=extensions)
    assert page == "<pre><code>&lt;img src=x&gt;\n```\n\n[a](b) ![c](d)\n# e\n</code></pre>"


def test_the_array_log_keeps_order_across_restarts(tmp_path):
    assert ArrayLog(tmp_path / "log").read() == []
    for i in range(10):
        ArrayLog(tmp_path / "log").append({"a": i, "b": {"c": np.full((2, 1), i, np.float32)}})
    records = ArrayLog(tmp_path / "log").read()
    assert [record["a"] for record in records] == list(range(10))
    np.testing.assert_array_equal(records[7]["b"]["c"], np.full((2, 1), 7, np.float32), strict=True)


def test_auto_prefers_cuda_then_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for cuda, mps, expected in (
        (True, True, "cuda:0"),
        (False, True, "mps"),
        (False, False, "cpu"),
    ):
        monkeypatch.setattr(torch.cuda, "is_available", lambda cuda=cuda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda mps=mps: mps)
        assert str(choose_device("auto")) == expected
    for name in ("gpu", "cuda:1"):
        with pytest.raises(UserError, match=name):
            choose_device(name)
