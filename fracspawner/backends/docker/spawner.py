"""DockerSpawner under a lease. The class only connects parts; `creation.py` changes the container.

Each lease has a new container, which is removed before the lease is released.
"""

from __future__ import annotations

import asyncio
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from docker.errors import APIError, DockerException, NotFound
from dockerspawner import DockerSpawner
from traitlets import default

from fracspawner.backends.docker import folder
from fracspawner.backends.docker.creation import LEASE_LABEL, Json, add_lease
from fracspawner.backends.local import amd_devices
from fracspawner.backends.local.under_keeper import failed
from fracspawner.backends.with_datasets import DatasetsMixin
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, SpawnerState, Started

_LOOK_EVERY_S = 0.3
_DOCKERS_STOP_TIMEOUT_S = 10
_AFTER_KILL_S = 15
_ADVICE = {
    "could not select device driver": "Docker needs NVIDIA's container toolkit to give out a card",
    "bind source path does not exist": "service.run_dir, dataset_locations and each source in "
    "`mounts` must exist under the same path on the engine's machine",
}
"""For the engine's commonest refusals, by a part of their text."""


class FracDockerSpawner(DatasetsMixin, DockerSpawner):
    """Runs each server in a container that has its slice's card and no other."""

    will_resume = False
    # DockerSpawner has one thread for all users, where a pull would hold up every stop.
    executor = ThreadPoolExecutor(8, thread_name_prefix="docker")
    _one_pull = asyncio.Lock()
    _creating = False

    @default("poll_interval")
    def _poll_often(self) -> int:
        # A server that shuts itself down is charged until the hub notices.
        return 5

    async def docker(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Every call to the engine passes here, after all that an admin or a subclass has added."""
        if method == "pull":
            async with self._one_pull:
                return await super().docker(method, *args, **kwargs)
        if method == "create_container" and self._creating:
            kwargs = await self._leased(kwargs)
        return await super().docker(method, *args, **kwargs)

    # Starting.

    async def apply_grant(self, grant: LeaseGrant) -> None:
        await super().apply_grant(grant)
        if grant.image:
            self.override(image=grant.image)
        # The launch includes the wait for the server to answer.
        self.override(start_timeout=self.start_timeout + self.http_timeout)

    async def check_allowed(self, image: str) -> str:
        """A profile's or a course's image wins over the one that the user picked."""
        allowed: str = await super().check_allowed(image)
        return (self.grant and self.grant.image) or allowed

    async def pull_image(self, image: str) -> None:
        """It also wins over one that a subclass's `start` has set."""
        if self.grant and self.grant.image:
            self.override(image=(image := self.grant.image))
        await super().pull_image(image)

    async def launch(self) -> Any:
        if picked := self.user_options.get("image"):  # The container's name may depend on it.
            self.override(image=await self.check_allowed(picked))
        try:
            await self._clear_name()
            address = await super().launch()
            await self._until_answering(address)
        except APIError as error:
            self.log.error("fracspawner: Docker refused %s: %s", self._log_name, error)
            said = str(error.explanation)
            advice = "".join(f". {text}" for part, text in _ADVICE.items() if part in said)
            raise failed(f"Docker refused the server: {said}{advice}") from None
        return address

    async def _clear_name(self) -> None:
        """DockerSpawner would start an old container again, with its old slice or with none."""
        if (old := await self._inspect(self.object_name)) is None:
            return
        if not await self._end(old["Id"]):
            raise failed("Your previous container is still running, and cannot be stopped")
        if self.remove or LEASE_LABEL in (old["Config"]["Labels"] or {}):
            await self.docker("remove_container", old["Id"], v=True)
        else:  # It may hold the only copy of its user's files.
            kept_as = f"{self.object_name}-before-fracspawner-{old['Id'][:12]}"
            await self.docker("rename", old["Id"], kept_as)
            self.log.warning("fracspawner: kept %s's old container as %s", self._log_name, kept_as)
            self.say(f"Your old container is kept as {kept_as}. Your admin can copy files from it.")

    async def create_object(self) -> Any:
        self._creating = True
        try:
            return await super().create_object()
        finally:
            self._creating = False

    async def _leased(self, arguments: Json) -> Json:
        assert self.grant is not None
        files = folder.folder_of(self._deployment.run_dir, self.grant.lease_id)
        try:
            devices = await asyncio.to_thread(amd_devices.of_lease, self.grant)
            await asyncio.to_thread(folder.prepare, files, self.grant)
        except (UserError, OSError) as error:
            raise failed(f"The slice could not be set up: {error}") from None
        image = await self.docker("inspect_image", arguments["image"])
        config = image["Config"] or {}
        return add_lease(arguments, config, self.grant, files, self.course_datasets, devices)

    async def start_object(self) -> None:
        self.save_state()
        await super().start_object()

    async def _until_answering(self, address: str | tuple[str, int]) -> None:
        """The hub would wait out `http_timeout` for a server that has exited, and not say why."""
        if isinstance(address, str):
            address = urlsplit(address).hostname or "", urlsplit(address).port or self.port
        deadline = time.monotonic() + self.http_timeout
        while not await self._answers(*address):
            await self._require_running()
            if time.monotonic() > deadline:
                raise failed(f"The server did not answer within {self.http_timeout} seconds")
            await asyncio.sleep(_LOOK_EVERY_S)

    async def get_ip_and_port(self) -> Any:
        try:
            return await super().get_ip_and_port()
        except Exception:
            await self._require_running()  # A container that has exited has no address.
            raise

    async def _require_running(self) -> None:
        if await self._is_running(self.object_id):
            return
        try:
            printed = (await self.docker("logs", self.object_id, tail=30)).decode(errors="replace")
        except APIError:
            printed = "Docker's logging driver does not say why"
        self.log.warning("fracspawner: %s exited while starting:\n%s", self._log_name, printed)
        last_line = printed.strip().rpartition("\n")[2][:300].removesuffix(".")
        raise failed(f"The server exited while starting: {last_line or 'it printed nothing'}")

    async def _answers(self, host: str, port: int) -> bool:
        """Docker's proxy accepts connections to a published port before the server listens."""
        with suppress(OSError):
            async with asyncio.timeout(5):
                reader, writer = await asyncio.open_connection(host, port)
                try:
                    writer.write(f"GET {self.server.base_url}api HTTP/1.0\r\n\r\n".encode())
                    return bool(self.internal_ssl or await reader.read(1))
                finally:
                    writer.close()
        return False

    async def describe_processes(self) -> Started:
        return Started(cgroup=self.object_id)

    # Stopping.

    async def terminate(self, now: bool) -> None:
        if self.object_id and await self._end(self.object_id, now):
            await super().terminate(now)

    async def _end(self, container: str, now: bool = False) -> bool:
        """Signal and then poll: `docker stop` would hold a thread for the whole grace period."""
        found = await self._inspect(container)
        if found is None or not found["State"]["Running"]:
            return True
        grace_s = found["Config"].get("StopTimeout") or _DOCKERS_STOP_TIMEOUT_S
        for signal, wait_s in (("SIGTERM", 0 if now else grace_s), ("SIGKILL", _AFTER_KILL_S)):
            with suppress(APIError):  # It has ended meanwhile, or the wait finds that it has not.
                await self.docker("kill", container, signal)
            deadline = time.monotonic() + wait_s
            while time.monotonic() < deadline:
                if not await self._is_running(container):
                    return True
                await asyncio.sleep(_LOOK_EVERY_S)
        return False

    async def clean_up(self, lease: SpawnerState) -> bool:
        """By label, since a start that was cut short may not have noted its container."""
        label = {"label": f"{LEASE_LABEL}={lease.lease_id}"}
        try:
            for container in await self.docker("containers", all=True, filters=label):
                if not await self._end(container["Id"]):
                    self.log.error("fracspawner: %s's container survives SIGKILL", self._log_name)
                    return False
                with suppress(NotFound):
                    await self.docker("remove_container", container["Id"], v=True)
        except (DockerException, OSError) as error:
            self.log.error("fracspawner: cannot remove %s's container: %s", self._log_name, error)
            return False
        self.object_id = ""
        files = folder.folder_of(self._deployment.run_dir, lease.lease_id)
        await asyncio.to_thread(shutil.rmtree, files, ignore_errors=True)
        return True

    async def _inspect(self, container: str) -> Json | None:
        with suppress(NotFound):
            found: Json = await self.docker("inspect_container", container)
            return found
        return None

    async def _is_running(self, container: str) -> bool:
        found = await self._inspect(container)
        return found is not None and bool(found["State"]["Running"])
