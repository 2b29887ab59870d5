"""What a course may add to its servers: variables, and datasets from locations that are allowed."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from fracspawner.settings.resources import VariableName, VariableValue
from fracspawner.settings.values import Id, Section, Text

_MOST_CHARACTERS = 4096
_RESERVED = {
    "belongs to the hub or to Jupyter": r"JUPYTER.*|JPY_.*|(CPU|MEM)_(LIMIT|GUARANTEE)",
    "could take a program out of its slice": (
        r"LD_.*|GLIBC_.*|NVIDIA_.*|ASAN_.*|CUDA_(VISIBLE_DEVICES|MPS_.*|INJECTION.*)"
        r"|(ROCR|HIP|AMD)_VISIBLE_DEVICES|HSA_(CU_MASK.*|TOOLS_LIB)|ROC_GLOBAL_CU_MASK"
    ),
    "could send the server's hub token elsewhere": (
        r".*_PROXY|SSL.*|.*_CA_BUNDLE|HOSTALIASES|LOCALDOMAIN|RES_OPTIONS"
    ),
    "decides which code runs with the server's hub token": (
        r"PYTHON(?!(HASHSEED|UNBUFFERED|UTF8|IOENCODING|FAULTHANDLER|DONTWRITEBYTECODE)$).*"
        r"|_PYTHON.*|IPYTHON.*|PATH|ENV|BASH.*|SHELL.*|PROMPT_COMMAND|PS[0-4]|ZDOTDIR|IFS"
        r"|BROWSER|EDITOR|VISUAL|.*PAGER|LESS(OPEN|CLOSE)|(GIT|SSH|XDG|NODE|OPENSSL)_.*|PERL.*"
        r"|(PIP|UV|CONDA|MAMBA|_CE)_.*|R_(PROFILE|ENVIRON|LIBS).*|GCONV_PATH|LOCPATH|NLSPATH"
    ),
    "decides who the server runs as, or how it starts": (
        r"HOME|USER|LOGNAME|(NB|CHOWN|TINI|DOCKER_STACKS)_.*|GRANT_SUDO|NOTEBOOK_ARGS|RESTARTABLE"
    ),
}
"""By why a course may not set them. An admin can, in a profile."""


def _not_reserved(name: str) -> str:
    for why, pattern in _RESERVED.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            raise ValueError(f"expected another variable, since this one {why}")
    return name


def _short_and_printable(text: str) -> str:
    if len(text) > _MOST_CHARACTERS or not text.isprintable():
        raise ValueError(f"expected up to {_MOST_CHARACTERS:,} printable characters")
    return text


def _check_source(text: str) -> str:
    source = text.strip().removesuffix("/")
    parts = source.split("/")
    if any(part in ("", ".", "..") for part in parts) or not source.isprintable():
        raise ValueError(
            "expected a location's name and perhaps a folder inside it, such as shared/mnist, "
            "with no .. and no slash at the start"
        )
    return source


def _check_absolute(text: str) -> str:
    path = PurePosixPath(text)
    if not path.is_absolute() or ".." in path.parts or len(path.parts) < 2:
        raise ValueError("expected a folder's full path, such as /srv/datasets")
    return str(path)


CourseVariableName = Annotated[
    VariableName, AfterValidator(_short_and_printable), AfterValidator(_not_reserved)
]
CourseVariableValue = Annotated[VariableValue, AfterValidator(_short_and_printable)]
DatasetSource = Annotated[Text, AfterValidator(_check_source)]
"""`LOCATION` or `LOCATION/FOLDER`."""


class DatasetLocation(Section):
    """A place from which courses may mount datasets."""

    path: Annotated[Text, AfterValidator(_check_absolute)] | None = None
    """A folder of the hub's machine or, on Kubernetes, of every node."""
    claim: Text | None = None
    """On Kubernetes, in place of `path`: a PersistentVolumeClaim in the users' namespace."""
    courses: list[Id] | None = None
    """The courses that may use it. By default, all."""
    description: Text = ""
    """What it holds, for instructors."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.path) == bool(self.claim):
            raise ValueError("expected either `path` or `claim`")
        return self

    def is_open_to(self, course_id: str) -> bool:
        return self.courses is None or course_id in self.courses


Variables = Annotated[dict[CourseVariableName, CourseVariableValue], Field(max_length=100)]
Datasets = Annotated[dict[Id, DatasetSource], Field(max_length=50)]


def locations_for(course_id: str, locations: dict[str, DatasetLocation]) -> list[str]:
    return [name for name, location in locations.items() if location.is_open_to(course_id)]


def check_datasets(
    course_id: str, datasets: dict[str, str], locations: dict[str, DatasetLocation], path: str = ""
) -> None:
    """Raises ValueError for the first that is not from a location which the course may use."""
    allowed = locations_for(course_id, locations)
    for name, source in datasets.items():
        if (location := source.partition("/")[0]) not in allowed:
            expected = f"one of {', '.join(allowed)}" if allowed else "one, and there is none yet"
            raise ValueError(
                f"{path}datasets.{name}: got the location {location!r}; of those that an admin "
                f"has allowed for this course, expected {expected}"
            )
