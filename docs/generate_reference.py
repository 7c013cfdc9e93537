"""Write the campaign reference and its JSON Schema from the campaign's classes."""

import json
from pathlib import Path
from typing import Any

from liftline.pipelines.campaign import Campaign

INTRODUCTION = """\
# Campaign reference

Generated from the schema by `make reference`. Paths are relative to the file that names them. A
section is written in place or is the path of a file that holds it. Every value is read as text
first, so `No` and `007` stay the labels that they are. Unknown keys are refused.

For completion in an editor, begin a campaign with
`# yaml-language-server: $schema=PATH/TO/campaign.schema.json`.
"""
TEXT, NUMBER, LIST = {"type": "string"}, {"type": "number"}, {"type": "array"}
SCALAR = {"type": ["string", "number", "boolean"]}
# What may be written in place of each section's keys.
SHORT_FORMS = {
    "Source": [TEXT],
    "Destination": [TEXT],
    "Workers": [TEXT],
    "Candidate": [TEXT],
    "Cost": [NUMBER],
    "Condition": [SCALAR, LIST],
    "FeatureSet": [TEXT, LIST],
    "Models": [TEXT, LIST],
    **{name: [TEXT] for name in ("Experiment", "Tracking", "Targeting", "Promotion", "Schedule")},
}
WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def kind(node: Any) -> str:
    match node:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            return f"[{name}](#{name.lower()})"
        case {"anyOf": choices}:
            return " or ".join(kind(each) for each in choices if each != {"type": "null"})
        case {"enum": choices}:
            return ", ".join(f"`{each}`" for each in choices)
        case {"type": "array", "items": item}:
            return f"list of {kind(item)}"
        case {"type": "object"}:
            values = node.get("additionalProperties")
            return f"names to {kind(values)}" if isinstance(values, dict) else "mapping"
    return WORDS.get(node["type"], node["type"])


def section(name: str, node: Any) -> str:
    lines = [f"## {name}", "", node.get("description", ""), ""]
    lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    for key, field in node["properties"].items():
        default = field.get("default")
        shown = "" if default is None or isinstance(default, list | dict) else f"`{default}`"
        shown = "required" if key in node.get("required", ()) else shown
        lines.append(f"| `{key}` | {kind(field)} | {shown} | {field.get('description', '')} |")
    return "\n".join(lines).replace("\n\n\n\n", "\n\n")


def as_written(node: Any) -> Any:
    """The schema of what users type: labels may look like numbers, and a list of one is bare."""
    if not isinstance(node, dict):
        return [as_written(item) for item in node] if isinstance(node, list) else node
    node = {key: as_written(value) for key, value in node.items()}
    if node.get("type") == "string":
        return node | SCALAR
    if node.get("type") == "array" and "items" in node:
        return {"anyOf": [node, node["items"]], "description": node.get("description", "")}
    return node


def files() -> dict[str, str]:
    schema = Campaign.model_json_schema()
    sections = [section(*each) for each in {"Campaign": schema, **schema["$defs"]}.items()]
    editable = as_written(schema)
    for name, forms in SHORT_FORMS.items():
        editable["$defs"][name] = {"anyOf": [editable["$defs"][name], *forms]}
    return {
        "campaign.md": "\n".join([INTRODUCTION, *(f"{text}\n" for text in sections)])[:-1] + "\n",
        "campaign.schema.json": json.dumps(editable, indent=1) + "\n",
    }


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / name).write_text(text, "utf-8")
