"""Load models that were saved in an older format. Nothing else knows of them.

Their private parts load as dicts. When a public object gets its state, the steps of
each format change those dicts, and only then are today's parts built from them.
"""

from . import format_1, format_2  # noqa: F401 (they register their steps)
from .old_paths import add_old_paths
from .records import migrated

__all__ = ["add_old_paths", "migrated"]
