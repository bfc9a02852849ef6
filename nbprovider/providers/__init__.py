"""The catalog, config.toml, secrets, sign-in and discovery: what a model id leads to."""
