"""What a GPU does to a check, as far as a CPU can stand in for one. test_gpu.py has the real thing."""

import pytest

import adcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Device(torch.overrides.TorchFunctionMode):
    """A call that would raise on the CPU leaves it dead. Tensors in float64 stand for those on the host."""

    is_dead = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        try:
            return function(*args, **(kwargs or {}))
        except (IndexError, RuntimeError):
            self.is_dead |= args[0].dtype is torch.float32
            raise

    def synchronize(self):
        if self.is_dead:
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with ...")


@pytest.fixture
def device(monkeypatch):
    device = Device()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", device.synchronize)
    return device


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[torch.tensor([3])],
        lambda x: x.gather(0, torch.tensor([-1])),
        lambda x: F.embedding(torch.tensor([3]), x[:, None]),
        lambda x: F.cross_entropy(x[None], target=torch.tensor([3])),
        lambda x: F.binary_cross_entropy(x + 1, x),
    ],
)
def test_a_call_that_would_trip_an_assertion_raises_on_the_host(device, monkeypatch, call):
    from adcheck.backends.pytorch import rehearsal

    monkeypatch.setattr(rehearsal, "_is_at_risk", lambda tensor: True)
    x = torch.tensor([0.25, 0.5, 0.75])
    with device, rehearsal.Rehearsal():
        assert x[torch.tensor([2])] == 0.75 and F.binary_cross_entropy(x, x) > 0
        with pytest.raises((IndexError, RuntimeError)):
            call(x)
    assert not device.is_dead


def test_a_rehearsal_leaves_the_verdict_alone(device, monkeypatch):
    monkeypatch.setattr("adcheck.backends.pytorch.rehearsal._is_at_risk", lambda tensor: True)

    def counted(x, index):
        total = x.new_zeros(2)
        total.index_add_(0, index, x)
        total[index[:1]] += x[:1]
        return total

    result = adcheck.check(counted, torch.randn(3), torch.tensor([0, 1, 0]), search=True)
    assert result.status == "pass"


def test_a_step_that_kills_the_device_is_not_the_edge_of_the_domain(device):
    def kernel(x):
        device.is_dead |= bool(x[1].abs() > 10)
        device.synchronize()
        return x[0].sin()

    result = adcheck.check(kernel, torch.tensor([0.5, 0.25], dtype=torch.float64), modes="reverse")
    assert (result.status, result.checks[0].reason) == ("error", "crash")
    assert result.message.endswith("(CUDA error: an illegal memory access was encountered)")


def test_a_search_names_the_trial_that_killed_the_device(device):
    def kernel(x):
        device.is_dead |= len(x) == 1
        device.synchronize()
        return x.sin()

    result = adcheck.check(kernel, torch.randn(4, dtype=torch.float64), search=True)
    assert result.status == "error"
    assert result.message.startswith("when the length of x is 1, the GPU can run nothing more")


def test_a_worker_whose_device_has_died_is_replaced(project):
    project.write(
        "a.yaml",
        """
        code: |
          import torch
          from adcheck.backends import registry

          def kill(x):
              registry.get("torch").breakdown = lambda: "the GPU is dead"
              return x
        backends: torch
        inputs: {x: [1, 2]}
        scenarios:
          - {name: first, function: kill}
          - {name: second, function: torch.sin}
        """,
    )
    assert project.statuses("a.yaml", "-j1") == {"a.yaml::first": "error", "a.yaml::second": "pass"}
