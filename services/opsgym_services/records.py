"""The business records that tools read and change. A change makes a new record."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

Status = Literal["processing", "in_transit", "out_for_delivery", "delivered", "delayed", "rerouted", "refunded"]


class Record(BaseModel):
    """An immutable, serialisable value that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Order(Record):
    order_id: str
    customer_id: str
    product_id: str
    product_name: str
    quantity: int
    amount: float
    status: Status
    warehouse_id: str
    destination: str
    carrier: str
    shipped_on: date | None
    estimated_delivery: date | None
    last_known_location: str
    delay_reason: str | None


class Customer(Record):
    customer_id: str
    refunded: float = 0
    messages: tuple[str, ...] = ()


class Warehouse(Record):
    warehouse_id: str
    location: str
    working: bool
    available_stock: int
    distance_km: int
    estimated_reroute_days: int

    def can_ship(self, quantity: int) -> bool:
        return self.working and self.available_stock >= quantity


class Inventory(Record):
    product_id: str
    level: Literal["in_stock", "low_stock", "out_of_stock"]
    quantity: int
    warehouses: tuple[Warehouse, ...]

    @classmethod
    def of(cls, product_id: str, warehouses: tuple[Warehouse, ...]) -> Self:
        """The inventory whose totals follow from these warehouses."""
        total = sum(warehouse.available_stock for warehouse in warehouses)
        level = "in_stock" if total >= 10 else "low_stock" if total else "out_of_stock"
        return cls(product_id=product_id, level=level, quantity=total, warehouses=warehouses)
