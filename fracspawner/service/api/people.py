"""Admins' routes about people: finding, merging, exporting and erasing them."""

from __future__ import annotations

from fracspawner.messages import people
from fracspawner.service.api.routing import Call, File, route
from fracspawner.service.courses.permissions import Access
from fracspawner.service.people import erasing, exporting, listing, merging, references
from fracspawner.service.people.mentions import Mention
from fracspawner.service.runtime import audit
from fracspawner.store.tables import PersonRow
from fracspawner.store.transaction import Tx


async def _confirm(call: Call, *names: str) -> None:
    """Learn of a rename or a deletion that was made a moment ago."""
    await call.service.follower.try_to_confirm([call.service.settings.login(x) for x in names])


@route("GET", "people", Access.ADMIN)
async def list_people(call: Call, query: people.PeopleFilter) -> list[people.PersonView]:
    """Everyone on whom anything is held, by login."""
    return await call.runner.read_slow(listing.search, query)


@route("GET", "people/{name}", Access.ADMIN)
async def read_person(call: Call, name: str) -> people.PersonView:
    """A person's account, former logins and courses."""
    await _confirm(call, name)
    return await call.runner.read(lambda tx: listing.views(tx, [references.need(tx, name)])[0])


@route("GET", "people/{name}/merge", Access.ADMIN)
async def preview_merge(call: Call, name: str, query: people.MergeTarget) -> people.MergePreview:
    """What merging this login into another would give. It is refused as the merge would be."""

    def work(tx: Tx) -> people.MergePreview:
        return listing.merge_preview(tx, references.need(tx, name), references.need(tx, query.into))

    await _confirm(call, name, query.into)
    return await call.runner.read_slow(work)


@route("POST", "people/{name}/merge", Access.ADMIN)
async def merge_person(call: Call, name: str, body: people.MergeTarget) -> people.PersonView:
    """Give this login's courses, history and credits to another. It cannot be undone."""

    def work(tx: Tx) -> people.PersonView:
        source, target = references.need(tx, name), references.need(tx, body.into)
        call.check_version(listing.version(source, target), "One of the logins")
        merging.check(tx, source, target)
        merging.merge(tx, source, target)
        return listing.views(tx, [target])[0]

    await _confirm(call, name, body.into)
    view = await call.runner.write(work)
    call.service.follower.check_everyone_again()
    return view


@route("GET", "people/{name}/export", Access.ADMIN)
async def export_person(call: Call, name: str) -> File | people.PersonExport:
    """All that is held on a person, as a JSON file. Taking it goes on record."""
    found = await call.runner.read_slow(lambda tx: exporting.export(tx, references.need(tx, name)))
    await call.runner.write(
        lambda tx: audit.record(tx, "person.exported", person=references.need(tx, name).login)
    )
    content = found.model_dump_json(indent=2).encode()
    return File(content=content, content_type="application/json", name="person.json")


@route("GET", "people/{name}/erase", Access.ADMIN)
async def preview_erasure(call: Call, name: str) -> people.ErasurePreview:
    """What erasing a person would do, and what could bring their name back."""

    def work(tx: Tx) -> people.ErasurePreview:
        person = references.need(tx, name)
        return erasing.preview(tx, person, erasing.find_mentions(tx, person))

    await _confirm(call, name)
    return await call.runner.read_slow(work)


@route("POST", "people/{name}/erase", Access.ADMIN)
async def erase_person(call: Call, name: str) -> people.ErasurePreview:
    """Take a person's name out of every table, and keep the totals. It cannot be undone."""

    def search(tx: Tx) -> tuple[int, people.ErasurePreview, list[Mention]]:
        person = references.need(tx, name)
        found = erasing.find_mentions(tx, person)
        return person.id, erasing.preview(tx, person, found), found

    await _confirm(call, name)
    person_id, preview, found = await call.runner.read_slow(search)

    def work(tx: Tx) -> None:
        person = tx.need(PersonRow, person_id)
        call.check_version(listing.version(person), "This login")
        erasing.erase(tx, person, found)

    await call.runner.write(work)
    call.service.follower.check_everyone_again()
    return preview
