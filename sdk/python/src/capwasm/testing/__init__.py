"""A fake host, for native tests of a plugin's logic with `unittest` or pytest.

It runs one pass at a time against two in-memory clusters, and refuses any call that the plugin has
not declared a permission for. Like the real host, it manages the finalizer and writes the staged
changes. It does not wait for gates, write `Ready`, validate schemas, protect Secrets from deletion
or detect copied objects, and it stores a mark only when the plugin asks for one. Another
namespace's Secret must be shared, and the only sharing selectors that it understands are of the
form `key=value`.

Objects are named by their kind and a key, which is `namespace/name` or the name alone.
"""

from ._cluster import FakeCluster
from ._fake_host import FakeHost
from ._state import Event, NotSentError, ReplyLostError, Report, Write

__all__ = ["Event", "FakeCluster", "FakeHost", "NotSentError", "ReplyLostError", "Report", "Write"]
