"""One shop's orders, customers, products and tickets, and the tools of the four services that keep them."""
