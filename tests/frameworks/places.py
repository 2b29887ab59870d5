"""One process of a framework, on a bare card or in a slice under the real agent."""

from contextlib import contextmanager
from dataclasses import dataclass

from fracspawner.units import MIB
from tests.agent.rig import Rig, reading, wait_for
from tests.frameworks.framework import Student

PLACES = ["bare", "slice"]
VRAM_MIB, SHARE = 2048, 0.25


@dataclass
class Place:
    rig: Rig
    lease: object
    """None on the bare card."""
    student: Student

    def used_mib(self):
        return self.rig.card.record().used_bytes[self.student.pid] / MIB

    def call_on_the_card(self, function, **arguments):
        """Its result, once the card's own record shows that it did run there."""
        before = self.rig.card.record().delivered_s[self.student.pid]
        result = self.student.call(function, **arguments)
        assert self.rig.card.record().delivered_s[self.student.pid] > before
        return result

    def assert_share(self):
        """Work that would fill the card gets its slice's share, by the card's own record.

        A loaded machine can leave the process without a CPU, so a low share is measured again.
        """
        least, most = (0.8 * SHARE, 1.2 * SHARE) if self.lease else (2 * SHARE, 1)
        self.student.call("repeat", seconds=1)

        def is_reached():
            before = self.rig.card.record()
            self.student.call("repeat", seconds=3)
            after = self.rig.card.record()
            given_s = (after.delivered_s - before.delivered_s)[self.student.pid]
            share = given_s / (after.at_s - before.at_s)
            assert share < most, f"it had {share:.1%} of the card"
            return share > least

        wait_for(is_reached)

    def assert_the_agent_sees_its_memory(self):
        self.rig.until(lambda got: abs(reading(got, self.lease).vram_mib - self.used_mib()) <= 1)


@contextmanager
def running(framework, where, card=None, vram_mib=VRAM_MIB, **variables):
    with Rig(card) as rig:
        lease = rig.lease(vram_mib, compute_bp=int(SHARE * 10_000)) if where == "slice" else None
        with framework.start(rig.environment(lease) | variables) as student:
            if lease is not None:
                lease.root_pid = student.pid
            yield Place(rig, lease, student)
        assert "Traceback" not in rig.log(), rig.log()
