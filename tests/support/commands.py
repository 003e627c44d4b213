"""Running a command that has an event loop of its own against a simulated server."""

import asyncio

from click.testing import CliRunner

from hstar.cli import main
from hstar.simulator.backend import simulated


def hstar(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"})


def against(machine, *arguments):
    """The command's result with the machine as its upstream, and the requests that were served."""

    async def run():
        async with simulated(machine) as backend:
            return await asyncio.to_thread(hstar, *arguments, "--upstream", backend.url), list(backend.served)

    return asyncio.run(run())
