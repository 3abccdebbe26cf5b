"""Plain statistics on arrays. Nothing here knows of tables, scenarios or the two parties."""
