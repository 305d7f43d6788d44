"""The message to the customer: parsing its typed fields, and checking them and its text against the order."""
