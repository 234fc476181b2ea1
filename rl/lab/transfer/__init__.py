"""Starting from what was learned on variants of a task."""
