"""A start that is cancelled must end, at whatever instant the cancellation comes."""

import asyncio
import socket

from fracspawner.backends.local.under_keeper import _accepts


def test_no_look_at_the_port_swallows_a_cancellation():
    async def outlives_a_cancellation(port, after_turns):
        looking = asyncio.create_task(_accepts("127.0.0.1", port))
        for _ in range(after_turns):
            await asyncio.sleep(0)
        was_running = looking.cancel()
        await asyncio.wait([looking])
        return was_running and not looking.cancelled()

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for turns in range(12):
            assert not asyncio.run(outlives_a_cancellation(closed.getsockname()[1], turns)), turns
