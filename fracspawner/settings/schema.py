"""JSON Schemas of the settings, for completion in editors. `load` checks more than they can."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from fracspawner.settings.hub import Settings


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Without the default, which is in the code's units and not in those that people write."""
        return self.generate_inner(schema["schema"])


def settings_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(
        schema_generator=_Generator, ref_template="#/definitions/{model}"
    )
    for key in ("pools", "profiles", "courses"):
        entries = schema["properties"][key]
        entries["additionalProperties"] = {
            "anyOf": [entries["additionalProperties"], {"type": "null"}]
        }
    definitions = schema.pop("$defs")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "definitions": definitions,
    }


def values_schema() -> dict[str, Any]:
    """Our part of the Helm values. The chart's own schema covers the rest."""
    ours = settings_schema()
    return {
        "$schema": ours.pop("$schema"),
        "definitions": ours.pop("definitions"),
        "title": "Zero to JupyterHub values, with fracspawner",
        "type": "object",
        "properties": {"custom": {"type": "object", "properties": {"fracspawner": ours}}},
    }
