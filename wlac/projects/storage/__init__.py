"""The durable copy of each project: one set of SQL statements, on SQLite or PostgreSQL."""
