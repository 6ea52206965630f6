"""The devices that tests run on. A missing WebGPU is a failure, never a skip."""

import hypothesis
import pytest

import kernelry

hypothesis.settings.register_profile("kernelry", deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("kernelry")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests, and the sweeps in full")
    parser.addoption("--models", action="store_true", help="also export and run all the models with real weights")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")
    config.addinivalue_line("markers", "models: runs only with --models")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        return all(config.getoption(f"--{name}") or not item.get_closest_marker(name) for name in ("full", "models"))

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def open_device(name):
    if name == "browser":
        return kernelry.Device("webgpu", limits="default")
    return kernelry.Device.shared(name) if name in ("cpu", "webgpu") else kernelry.Device("cpu", isa=name)


@pytest.fixture(scope="session", params=["cpu", "webgpu"])
def device(request):
    return open_device(request.param)


@pytest.fixture(scope="session", params=[*kernelry.instruction_sets(), "webgpu", "browser"])
def any_device(request):
    """Each instruction set, and WebGPU with and without its optional features."""
    return open_device(request.param)


@pytest.fixture(scope="session")
def browser():
    return open_device("browser")
