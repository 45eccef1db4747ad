import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import saddlepoint as sd


@pytest.fixture(scope="session")
def awkward():
    """A model and its result, with names that look like markup or formulas."""
    names = SimpleNamespace(
        states=["</script><b>bold</b>", "$\\frac{$", "<!-- 工場"],
        actions=["_$5 or $6", '"><i>slanted</i>'],
        objectives=["$x^{$ & <u>", "<b>cost</b>"],
    )
    rewards = dict(zip(names.objectives, np.array([[[1, 0], [2, 0], [3, 0]], [[1, 0]] * 3]), strict=True))
    labels = {"state_names": names.states, "action_names": names.actions}
    names.model = sd.MDP(np.full((3, 2, 3), 1 / 3), rewards, discount=0.5, start=[1 / 3] * 3, **labels)
    names.result = sd.solve(names.model, maximize=names.objectives[0], at_most={names.objectives[1]: 1})
    return names


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "window-size=1000,1200"]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started
