"""Each kind of question, from file to printed answer.

The model is a workshop's stock and its machine's wear, with 5 actions, on which no method was tuned. Each
job has one target, and runs at two numbers of states. A fleet has a tenth as many units of 20 states, and a
campaign a hundred times as many rows. "Python" is a warm call in one process, reading the file included, and
"command" is a new process, with its peak memory. Growth is the ratio of the Python times.
"""

import contextlib
import io
import shlex
import tempfile

import numpy as np
import polars as pl

import saddlepoint as sd
from benchmarks.measure import Figure, seconds, timed
from benchmarks.suites.verbs import command
from saddlepoint.cli.app import main

SIZES = (500, 5000)
WEAR, REPAIR = 10, 4
GOAL = "--maximize profit --at-most lost=3"
PLAIN = f"--discount 0.95 {GOAL}"

JOBS = {
    "targets": f"solve model.csv {PLAIN} --out plain.json",
    "with a report": f"solve model.csv {PLAIN} --report page.html",
    "averages": "solve model.csv --average --maximize profit --at-most lost=0.1",
    "a ratio": 'solve model.csv --discount 0.95 --maximize "profit / hours" --at-most lost=3',
    "durations": "solve model.csv --average --duration hours --maximize profit --at-most lost=0.1",
    "rates": "solve rates.csv --average --maximize profit --at-most lost=0.1",
    "a chance": 'solve model.csv --horizon 20 --maximize profit --at-most "P(lost > 5)=0.1" --out risk.json',
    "a chance, verify": "verify model.csv risk.json",
    "CVaR": 'solve model.csv --horizon 20 --maximize profit --at-most "CVaR(lost, high 10%)=6"',
    "a limit at each step": 'solve model.csv --horizon 20 --maximize profit --at-most "lost each step=0.3"',
    "deterministic": f"solve model.csv {PLAIN} --form deterministic",
    "a tree": f"solve model.csv {PLAIN} --form tree:6",
    "fleet": 'solve fleet.csv --horizon 20 --maximize profit --at-most "repairs each step={budget}"',
    "fleet, a capacity": "solve fleet.csv --horizon 20 --maximize profit --capacity repairs={budget}",
    "intervals": f"solve intervals.csv {PLAIN} --out robust.json",
    "intervals, verify": "verify intervals.csv robust.json",
    "scenarios": f"solve scenarios.csv {PLAIN}",
    "counts": f"solve counts.csv {PLAIN} --seed 0",
    "influence": "influence model.csv plain.json",
    "a campaign": "learn campaign.csv --one-step --state-column age --state-column region "
    "--action-column offer --propensity-column chance --range bought=0:1 --range cost=0:5 "
    '--maximize bought --at-most "cost - logged cost=0" --seed 0',
}


def workshop(states, demand=1.5):
    """As a table."""
    most = states // WEAR - 1

    def step(state, action, noise):
        asked, worn = noise // 2, noise % 2
        repair = action == REPAIR
        made = np.where(repair, 0, np.minimum(action, 3 - state.wear // 3))
        sold = np.minimum(state.stock + made, asked)
        stock = np.minimum(state.stock + made - sold, most)
        wear = np.where(repair, 0, np.minimum(state.wear + worn * (made > 0), WEAR - 1))
        paid = {
            "profit": 5 * sold - 3 * made - 0.3 * stock - 6 * repair,
            "lost": asked - sold,
            "hours": 1 + made / 2 + repair,
            "repairs": 1 * repair,
        }
        return {"stock": stock, "wear": wear}, paid

    orders = demand ** np.arange(5) / [1, 1, 2, 6, 24]
    noise = dict(enumerate(np.outer(orders / orders.sum(), [0.7, 0.3]).ravel()))
    parts = {"stock": range(most + 1), "wear": range(WEAR)}
    model = sd.MDP.from_dynamics(
        step, state=parts, actions=range(5), noise=noise, start=(1, 0), discount=0.95
    )
    sd.write(model, "workshop.csv")
    return pl.read_csv("workshop.csv", infer_schema_length=None)


def campaign(rows):
    rng = np.random.default_rng(0)
    age, region, offer = rng.uniform(18, 80, rows), rng.integers(8, size=rows), rng.integers(3, size=rows)
    bought = rng.random(rows) < 0.1 + 0.1 * (offer == 1) * (age > 55) + 0.1 * (offer == 2) * (region < 2)
    columns = {"age": age.round(1), "region": np.array(list("abcdefgh"))[region], "offer": offer}
    return pl.DataFrame(columns | {"chance": 1 / 3, "bought": 1 * bought, "cost": 2.5 * offer})


def write_inputs(states):
    table, chance = workshop(states), pl.col("probability")
    table.write_csv("model.csv")
    table.rename({"probability": "rate"}).write_csv("rates.csv")
    at_start = pl.when(pl.col("state") == "start").then(1)
    counted = table.with_columns(probability=at_start.otherwise((200 * chance).round()))
    counted.rename({"probability": "count"}).write_csv("counts.csv")
    low, high = (at_start.otherwise((share * chance).clip(upper_bound=1)) for share in (0.95, 1.05))
    table.with_columns(low=low, high=high).drop("probability").write_csv("intervals.csv")
    cases = [workshop(states, mean).with_columns(scenario=pl.lit(str(mean))) for mean in (1.3, 1.5, 1.7)]
    pl.concat(cases).write_csv("scenarios.csv")
    means = np.linspace(1, 2, states // 10)
    pl.concat(workshop(20, mean).with_columns(unit=at) for at, mean in enumerate(means)).write_csv(
        "fleet.csv"
    )
    campaign(100 * states).write_csv("campaign.csv")


def in_process(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(shlex.split(arguments)) in (0, 4), printed.getvalue()
    return printed.getvalue().split()[0].strip(":.,").lower()


def run():
    figures, before = {}, {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for states in SIZES:
            write_inputs(states)
            for name, job in JOBS.items():
                arguments = job.format(budget=states // 200)
                took, peak = command(arguments)
                if name not in before:  # That call may have compiled, and this one loads the kernels.
                    took, peak = command(arguments)
                    in_process(arguments)
                python, verdict = timed(lambda arguments=arguments: in_process(arguments))
                notes = [verdict] * (arguments.split()[0] in ("solve", "learn"))
                notes += [f"growth {python / before[name]:.1f}x"] if name in before else []
                times = f"Python {seconds(python)}", f"command {seconds(took)}, {peak:.0f} MB"
                figures.setdefault(name, []).append(Figure(f"{name}, {states:,}", *times, ", ".join(notes)))
                before[name] = python
    for rows in figures.values():
        yield from rows
