"""Each environment as an OpenEnv and MCP server, over the same episodes as the REST API."""
