"""The inventory service: stock, the warehouse floor and supply networks."""
