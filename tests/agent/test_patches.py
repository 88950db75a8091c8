"""Two probes may wrap one method, and may stop in either order."""

import pytest

from looptop_agent.patches import Patches


@pytest.mark.parametrize("order", [iter, reversed])
def test_the_original_is_back_once_both_are_undone(order):
    class Loop:
        def create_task(self):
            pass

    original, both = Loop.create_task, [Patches(), Patches()]
    for patches in both:
        patches.wrap(Loop, "create_task", lambda inner: lambda loop: inner(loop))
    assert Loop.create_task is not original
    for patches in order(both):
        patches.undo()
    assert Loop.create_task is original
