"""Objects: locators, the stores, and the pool over them."""
