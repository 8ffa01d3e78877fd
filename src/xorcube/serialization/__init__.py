"""Model files: `save`, `load`, the type registry, migrations, and the .hcnw importer."""
