"""The catalog, config.toml, secrets and model ids."""
