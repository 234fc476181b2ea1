"""The templates of our pages, in which all text is escaped."""

import json
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rl.reporting.tables.wording import costs_text, figure


@cache
def templates() -> Environment:
    """The one environment, which compiles each template once."""
    folder = FileSystemLoader(Path(__file__).parent)
    found = Environment(loader=folder, autoescape=True, undefined=StrictUndefined)
    found.filters["number"], found.filters["costs"] = figure, costs_text
    found.filters["pretty"] = lambda value: json.dumps(value, indent=1, ensure_ascii=False)
    return found
