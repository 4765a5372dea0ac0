"""The experiment schema and how it is read from files."""
