"""From typed overrides and config files to checked settings."""
