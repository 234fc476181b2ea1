"""One Hydra script per rule: settings and paths in, files out."""
