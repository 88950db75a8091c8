import asyncio

from looptop_agent.probes.stacks import task_name


def test_a_task_is_named_without_get_coro_which_crashes_early_releases_of_3_12_on_an_eager_task():
    class Task(asyncio.Task):
        def get_coro(self):
            raise AssertionError

    async def work():
        pass

    async def main():
        await (task := Task(work()))
        return task_name(task)

    assert asyncio.run(main()) == "work"
