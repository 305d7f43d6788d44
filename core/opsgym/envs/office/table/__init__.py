"""`data_cleaning`: how right values are made dirty, and how a reader gets them back."""
