"""Test data: datasets of parameters, seeded fills and the golden vectors."""
