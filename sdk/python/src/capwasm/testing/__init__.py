"""A fake host, for native tests of a plugin's logic with `unittest` or pytest.

It runs one pass at a time against two clusters in memory, and refuses whatever the plugin has not
declared a permission for. Like the real host it keeps the finalizer and writes what was staged. It
does not wait at gates, write `Ready`, check schemas, hold Secrets or look for copies, and it stores
a mark only when asked for it. Another namespace's Secret must be shared, and of a selector that
shares, it knows only `key=value`.

Objects are named by their kind and a key: `namespace/name`, or the name alone.
"""

from ._cluster import FakeCluster
from ._fake_host import FakeHost
from ._world import Event, NotSentError, ReplyLostError, Report, Write

__all__ = ["Event", "FakeCluster", "FakeHost", "NotSentError", "ReplyLostError", "Report", "Write"]
