"""The JSON schemas that a model's reply is held to: those of the actions, without references, titles or nulls."""

from typing import Any

from opsgym.envs.supply.models import Setup
from opsgym.envs.supply.scenarios import SIZES
from opsgym.types import Json
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction


def _plain(node: Any, definitions: Json) -> Any:
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    # A sampler's grammar unrolls maxItems, and grows too large to compile.
    noise = ("$defs", "title", "default", "maxItems")
    return {key: _plain(value, definitions) for key, value in node.items() if key not in noise}


def _schema(generated: Json, example: Json) -> Json:
    return {**_plain(generated, generated["$defs"]), "examples": [example]}


def _object(properties: Json) -> Json:
    bare = {name: {key: value for key, value in each.items() if key != "examples"} for name, each in properties.items()}
    return {"type": "object", "properties": bare, "additionalProperties": False}


CENTER_SCHEMA = _schema(
    CentralAction.model_json_schema(),
    {
        "central_procurements": [{"sku": "insulin_pack", "units": 2}],
        "central_replenishments": [{"to_warehouse": "east", "sku": "rice_bag_5kg", "units": 3}],
    },
)
WAREHOUSE_SCHEMA = _schema(
    WarehouseAction.model_json_schema(),
    {
        "order_decisions": [{"order_id": "n0", "decision": "accept"}],
        "inventory_requests": [{"sku": "fresh_milk", "units": 2}],
    },
)


def reply_schema(env: Setup) -> Json:
    role, warehouses = env.options.role, SIZES[env.task].names
    parts, example = {}, {}
    if role != "warehouse":
        parts["central_action"], example["central_action"] = CENTER_SCHEMA, CENTER_SCHEMA["examples"][0]
    if role != "center":
        parts["warehouse_actions"] = _object(dict.fromkeys(warehouses, WAREHOUSE_SCHEMA))
        example["warehouse_actions"] = {warehouses[0]: WAREHOUSE_SCHEMA["examples"][0]}
    return {**_object(parts), "examples": [example]}
