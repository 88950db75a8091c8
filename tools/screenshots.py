"""Makes screenshots/ from the real dashboard, by pressing its keys: make screenshots."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from textual.pilot import Pilot

from looptop.lab.demo import Demo
from looptop.lab.runtimes import RUNTIMES
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.ui.app import Dashboard
from looptop.ui.show import dashboard_for
from tools import terminal_svg

ROOT = Path(__file__).resolve().parents[1]

_FRAME_S = 0.25
_PATIENCE_S = 60
_ABSOLUTE_PATH = re.compile(r"(?<![\w:/.])/[\w.-]+/")


class Camera:
    def __init__(self, app: Dashboard, pilot: Pilot[None], folder: Path) -> None:
        self.app, self.pilot, self._folder = app, pilot, folder
        self.film: list[terminal_svg.Screen] = []

    def screen(self) -> terminal_svg.Screen:
        strips = self.app.screen._compositor.render_strips()
        if found := _ABSOLUTE_PATH.search("\n".join(strip.text for strip in strips)):
            raise SystemExit(f"The screen shows a path of this machine: {found[0]}")
        return [list(strip) for strip in strips]

    def save(self, name: str) -> None:
        self._write(name, terminal_svg.still(self.screen(), self.app.current_theme.background or ""))

    def save_film(self, name: str) -> None:
        self._write(name, terminal_svg.moving(self.film, self.app.current_theme.background or "", _FRAME_S))

    async def until(self, condition: Callable[[], object], then_s: float = 0) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not condition():
            if time.monotonic() > deadline:
                raise SystemExit("The dashboard did not reach the state to be shown.")
            await asyncio.sleep(0.05)
        await asyncio.sleep(then_s)

    async def runs_end(self, count: int) -> None:
        await self.until(lambda: sum(run.ended for run in self.app.view.snapshot.runs) >= count, then_s=1.2)

    async def stall_reaches(self, ms: float) -> None:
        await self.until(
            lambda: (loop := self.app.view.loop) and loop.stalls.current and loop.stalls.current.duration > ms
        )

    async def shoot(self) -> None:
        while True:
            self.film.append(self.screen())
            await asyncio.sleep(_FRAME_S - time.monotonic() % _FRAME_S)

    def _write(self, name: str, svg: str) -> None:
        (self._folder / name).write_text(svg, "utf-8")
        print(f"{name:<16}{len(svg.encode()) // 1024:>6} KB")


@asynccontextmanager
async def dashboard(
    size: tuple[int, int], folder: Path = ROOT / "screenshots", runtime: str = "asyncio", tour: bool = False
) -> AsyncIterator[Camera]:
    folder.mkdir(exist_ok=True)
    with Monitor(Settings(app_roots=(str(RUNTIMES[runtime].folder),))) as monitor:
        demo = Demo(monitor, runtime)
        demo.opens_with_tour = tour
        app = dashboard_for(monitor, demo)
        try:
            async with app.run_test(size=size) as pilot:
                camera = Camera(app, pilot, folder)
                await camera.until(lambda: app.view.loop, then_s=3)
                yield camera
        finally:
            demo.stop(1)


async def three_keys(camera: Camera) -> None:
    for done, key in enumerate("bcw", 1):
        await camera.pilot.press(key)
        await camera.runs_end(done)


async def live(size: tuple[int, int], name: str, *first_keys: str) -> None:
    async with dashboard(size) as camera:
        await camera.pilot.press(*first_keys)
        await three_keys(camera)
        await camera.pilot.press("b")
        await camera.stall_reaches(800)
        camera.save(name)


async def film() -> None:
    async with dashboard((100, 30)) as camera:
        shooting = asyncio.create_task(camera.shoot())
        await asyncio.sleep(1)
        await three_keys(camera)
        await asyncio.sleep(2)
        shooting.cancel()
        camera.save_film("demo.svg")


async def lab_and_stalls() -> None:
    async with dashboard((120, 40)) as camera:
        await camera.pilot.press("s", "a")
        await camera.runs_end(2)
        camera.save("lab.svg")
        for done, name in enumerate(("sync-hash", "json-parse", "sync-read"), 3):
            await camera.pilot.press("ctrl+p", *name)
            await asyncio.sleep(1)
            await camera.pilot.press("enter")
            await camera.runs_end(done)
        await camera.pilot.press("2")
        await asyncio.sleep(1)
        camera.save("stalls.svg")


async def tour() -> None:
    async with dashboard((120, 40), tour=True) as camera:
        await camera.pilot.press("pagedown")
        await camera.runs_end(1)
        for done in (2, 3):
            await camera.pilot.press("pagedown")
            await camera.runs_end(done)
        camera.save("tour.svg")


async def main() -> None:
    await live((120, 40), "live.svg", "z")
    await live((80, 24), "live-80x24.svg")
    await live((120, 40), "live-light.svg", "z", "t", "l")
    await film()
    await lab_and_stalls()
    await tour()


if __name__ == "__main__":
    asyncio.run(main())
