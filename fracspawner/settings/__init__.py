"""One model of all settings, which drives validation, the Helm schema and the reference page."""

from fracspawner.settings.courses import (
    Course,
    CourseRules,
    CourseTerms,
    Fund,
    Materials,
    QuotaRow,
)
from fracspawner.settings.hub import Service, Settings
from fracspawner.settings.reading import SettingsError, dump, explain, load, read_yaml
from fracspawner.settings.resources import (
    Admission,
    Autostop,
    Parking,
    Pool,
    Prices,
    Profile,
    Sharing,
)
from fracspawner.settings.values import Span

__all__ = [
    "Admission",
    "Autostop",
    "Course",
    "CourseRules",
    "CourseTerms",
    "Fund",
    "Materials",
    "Parking",
    "Pool",
    "Prices",
    "Profile",
    "QuotaRow",
    "Service",
    "Settings",
    "SettingsError",
    "Sharing",
    "Span",
    "dump",
    "explain",
    "load",
    "read_yaml",
]
