"""The agents' route."""

from __future__ import annotations

from fracspawner.messages.agent import AgentOrders, AgentReport
from fracspawner.service.admission import gates
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses.permissions import Access


@route("POST", "cards/{card_id}/report", Access.AGENT, max_body=2 * 1024 * 1024)
async def report(call: Call, card_id: str, body: AgentReport) -> AgentOrders:
    """What is on the card, answered with what should be."""
    service = call.service
    asks = any(x.demand and (x.demand.wants or x.demand.may_move) for x in body.slices)
    write = call.runner.write_first if asks else call.runner.write
    return await write(gates.answer_report, card_id, body, service.activity, service.keys)
