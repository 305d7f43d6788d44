"""The inventory service's part for a supply network."""
