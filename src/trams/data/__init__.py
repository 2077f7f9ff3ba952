"""From tables and files to arrays."""
