"""The outside tasks load, and their worlds are the ones that their sources describe."""

import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import appo
import twtl
from appo.environment._problem import Problem

FOLDER = Path(__file__).parents[2] / "examples" / "outside"
TASKS = sorted(FOLDER.glob("*.toml"))
WORLDS = runpy.run_path(str(FOLDER / "worlds.py"))


@pytest.mark.parametrize("path", TASKS, ids=lambda path: path.stem)
def test_a_task_fits_its_environment_and_has_no_help(path):
    problem = Problem.of(appo.load_task(path))
    assert problem.formula.horizon < problem.episode_steps
    assert not problem.task.has_offline and set(problem.task.settings) <= {"steps"}


def office_graph():
    office, graph = WORLDS["Office"](), nx.DiGraph()
    for cell in np.ndindex(12, 9):
        graph.add_node(cell, labels={n for n, cells in office.LABELS.items() if cell in cells})
        for action in range(4):
            office._cell = cell
            graph.add_edge(cell, tuple(office.step(action)[0].tolist()))
    return graph


# The lengths of the shortest routes that break no plant.
@pytest.mark.parametrize(("name", "moves"), [("coffee", 15), ("both", 29), ("round", 30)])
def test_the_office_has_its_walls(name, moves):
    task = appo.load_task(FOLDER / f"office-{name}.toml")
    plan = twtl.plan(task.parse(task.formula), office_graph(), (2, 1))
    assert (plan.satisfied, plan.completed_at) == (True, moves)


@pytest.mark.parametrize(
    ("start", "action", "end"),
    [
        ((7.5, 4), (1, 0), (8.5, 4)),
        ((7.5, 6), (1, 0), (7.5, 6)),
        ((4, 7.5), (1, 1), (4, 8.5)),
        ((7.5, 14), (1, 0), (7.5, 14)),
        ((0.5, 4), (-1, 0), (0.5, 4)),
        ((7.9, 2.7), (1, 0.5), (7.9, 2.7)),
        ((7.5, 2.7), (1, 0.5), (7.5 + 0.5**0.5, 2.7 + 0.5**0.5)),
        ((9.9, 4.95), (1, 0.5), (9.9, 4.95)),
    ],
    ids=["door", "wall", "other door", "shut", "outer", "corner", "past it", "far corner"],
)
def test_a_move_in_the_rooms_is_made_unless_it_touches_a_wall(start, action, end):
    rooms = WORLDS["Rooms"](3, ["01-11"])
    rooms._place = start
    np.testing.assert_allclose(rooms.step(np.array(action))[0], end, atol=1e-5)
