"""Looking at models: what one holds, and how two differ."""
