"""The gateway: the REST API over live episodes, the tool services and the history."""
