import numpy as np

import autograd_nts as nts
from autograd_nts.core.dispatch import replay
from autograd_nts.core.program import Attrs
from autograd_nts.core.staging import stage


def names(program):
    return [each.operator.name for each in program.instructions if each.operator]


def test_tracing_changes_nothing_until_the_program_has_run():
    total, w = nts.tensor(1.0), nts.tensor(3.0, requires_grad=True)

    def step():
        (w * w).backward()
        total[...] += w.grad
        return total * 2

    staged = stage("a test", step)
    assert (total.item(), w.grad) == (1, None)
    result = staged.finish(replay(staged.program, staged.captured))
    assert (total.item(), w.grad.item(), result.item()) == (7, 6, 14)


def test_pruning_keeps_what_the_wanted_outputs_need():
    x = nts.ones(2)
    program = stage("a test", lambda: (np.exp(x), np.cos(np.sin(x)), np.tanh(x))[1:]).program
    assert names(program.pruned()) == ["sin", "cos", "tanh"]
    assert names(program.pruned([False, True])) == ["tanh"]


def test_the_same_work_gives_equal_programs():
    first, second, other = (
        stage("a test", lambda x=x, n=n: x * n).program
        for x, n in [(nts.ones(2), 0.0), (nts.zeros(2), 0.0), (nts.ones(2), -0.0)]
    )
    assert first == second != other


def test_settings_that_python_finds_equal_are_told_apart():
    values = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), (True,)]
    assert len({Attrs({"value": value}) for value in values * 2}) == len(values)
