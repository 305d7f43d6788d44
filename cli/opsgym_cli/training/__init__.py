"""What `opsgym train` does, and the server that lets local weights be evaluated."""
