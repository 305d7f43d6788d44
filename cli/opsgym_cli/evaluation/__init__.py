"""What `opsgym eval` and `opsgym judge` do: build the request, set up the model and follow the run."""
