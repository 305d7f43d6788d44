"""The gateway: serves episodes, evaluations and the history over REST, OpenEnv and MCP, and serves the web app."""
