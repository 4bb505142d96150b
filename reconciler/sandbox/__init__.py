"""A throwaway PostgreSQL and sample data, for the demo and the tests."""
