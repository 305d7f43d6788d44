"""Trucks, bookings and stock: the records of a region, and the tracking and inventory tools that use them."""
