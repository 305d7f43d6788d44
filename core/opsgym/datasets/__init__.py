"""Users' labelled files: reading them, and the types that an environment needs to play their rows."""
