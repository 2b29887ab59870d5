"""What can start while the service is unavailable: free profiles that are open to everyone."""

from __future__ import annotations

from pydantic import ValidationError

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import (
    CourseOffer,
    LeaseGrant,
    Offer,
    Options,
    ProfileOffer,
    StartRequest,
)
from fracspawner.settings import Profile, Settings, Span, explain
from fracspawner.units import shown

UNAVAILABLE = "GPU slices and credits cannot be reached just now. Try again in a minute."


def offer(settings: Settings) -> Offer:
    profiles = [
        ProfileOffer(
            profile=key, name=profile.name or key, description=profile.description, included=True
        )
        for key, profile in _open_profiles(settings).items()
    ]
    return Offer(courses=[CourseOffer(course=None, name="", profiles=profiles)])


def admit(settings: Settings, request: StartRequest) -> LeaseGrant:
    """A lease that the service has not seen. Its reconciliation adopts it."""
    try:
        options = Options.model_validate(request.options)
    except ValidationError as error:
        problems = "; ".join(explain(error, Options))
        raise Refused(
            Reason.BAD_OPTIONS, f"Correct the options and start again: {problems}."
        ) from None
    profiles = _open_profiles(settings)
    key = options.profile or next(iter(profiles))
    if key not in settings.profiles:
        message = f"There is no profile {shown(key)}. Choose one on the spawn page."
        raise Refused(Reason.UNKNOWN_PROFILE, message)
    if key not in profiles:
        message = (
            f"{UNAVAILABLE} The profile {next(iter(profiles))} starts meanwhile, with your files."
        )
        raise Refused(Reason.SERVICE_AWAY, message, 503)
    profile = profiles[key]
    return LeaseGrant(
        lease_id=request.lease_id,
        state=LeaseState.STARTING,
        profile=key,
        cpu_milli=_within("cpu", options.cpu_milli, profile.cpu_milli),
        ram_mib=_within("ram", options.ram_mib, profile.ram_mib),
        image=profile.image,
        grace_s=settings.autostop.overridden_by(profile.autostop).grace_s,
    )


def _open_profiles(settings: Settings) -> dict[str, Profile]:
    return {key: profile for key, profile in settings.profiles.items() if profile.open_to_all}


def _within(name: str, wanted: int | None, span: Span | None) -> int | None:
    if wanted is None:
        return span.default if span else None
    if span is None or not span.low <= wanted <= span.high:
        raise Refused(
            Reason.BAD_SIZE, f"This profile does not offer that {name}. Leave {name} out."
        )
    return wanted
