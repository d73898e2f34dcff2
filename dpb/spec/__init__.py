"""The user's YAML files, read into typed specs that know their lines."""
