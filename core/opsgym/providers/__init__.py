"""Model providers. `endpoint` asks a model for a turn, through the module for its API: chat, responses or messages."""
