"""Executes a notebook in place, with the kernel that it names: `python -m ... PATH`.

The file is saved every few seconds and at the end, so it has the outputs up to an error, a
cancellation or the server's stop. On a failure, the last line that is printed says why.
"""

from __future__ import annotations

import asyncio
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from fracspawner.files import replace_file

_SAVE_S = 5.0


async def execute(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    mode = stat.S_IMODE(path.stat().st_mode)
    saved = ""

    def save() -> None:
        nonlocal saved
        if (text := nbformat.writes(notebook)) != saved:
            replace_file(path, f"{text}\n".encode(errors="replace"), mode)
            saved = text

    async def save_now_and_then() -> None:
        while True:
            await asyncio.sleep(_SAVE_S)
            with suppress(OSError):
                save()

    def on_start(**_: Any) -> None:
        # nbclient's own handler would kill the kernel at once, which may be saving a checkpoint.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, save)

    client = NotebookClient(
        notebook,
        timeout=None,
        startup_timeout=300,
        resources={"metadata": {"path": str(path.parent)}},
        coalesce_streams=True,
        on_cell_start=on_start,
    )
    saving = asyncio.create_task(save_now_and_then())
    try:
        await client.async_execute()
    finally:
        saving.cancel()
        save()


def main(path: str) -> str | None:
    """Gives why it failed, if it did."""
    try:
        asyncio.run(execute(Path(path)))
    except CellExecutionError as error:
        return " ".join(f"A cell failed with {error.ename}: {error.evalue}".split())
    except DeadKernelError:
        return "The kernel died."
    except NoSuchKernel as error:
        return f"This server has no kernel named {error.name}. Choose one in Lab, and save."
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
