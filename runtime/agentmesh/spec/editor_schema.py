"""The JSON Schema of a mesh file, for editors: `python -m agentmesh.spec.editor_schema > schema/mesh.schema.json`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from agentmesh.spec.fields import DURATION_PATTERN, to_seconds
from agentmesh.spec.mesh import Mesh


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["function"]["function"] is to_seconds:
            return {"anyOf": [inner, {"type": "string", "pattern": DURATION_PATTERN}]}
        return inner


def editor_schema() -> str:
    """The models' schema, widened by the short forms that a mesh file may use."""
    schema = Mesh.model_json_schema(by_alias=False, schema_generator=_Generator)
    schema["required"].remove("name")
    agents, agent, route = schema["properties"]["agents"], schema["$defs"]["Agent"], schema["$defs"]["Route"]
    agents["additionalProperties"] = False
    agent["type"] = ["object", "null"]
    route["type"] = ["object", "string"]
    route["properties"]["condition"]["type"] = ["string", "boolean"]
    agent["properties"]["command"]["items"]["type"] = ["string", "number", "boolean"]
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2) + "\n"


if __name__ == "__main__":
    print(editor_schema(), end="")
