# The SQLite index and the cached view files.
