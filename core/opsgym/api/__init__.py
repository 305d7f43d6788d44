"""The documents that the gateway, its clients and the stores exchange."""
