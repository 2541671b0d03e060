"""Identifies kinds of Kubernetes objects."""

import re
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Kind:
    """A kind of object, as in `Kind("apps", "v1", "Deployment")`."""

    group: str
    """The API group, which is empty for the core group."""
    version: str
    """The version, or an empty string for the cluster's preferred version."""
    name: str
    _: KW_ONLY
    resource: str = ""
    """The plural in lower case. The default follows the regular English rules."""
    cluster_scoped: bool = False

    def __post_init__(self) -> None:
        if not self.resource:
            object.__setattr__(self, "resource", _plural(self.name.lower()))

    @property
    def api_version(self) -> str:
        """The group and version, in the form of an object's `apiVersion`."""
        return f"{self.group}/{self.version}" if self.group else self.version

    def __str__(self) -> str:
        """The name with its group, such as `Machine.cluster.x-k8s.io`."""
        return f"{self.name}.{self.group}" if self.group else self.name


def _plural(name: str) -> str:
    if re.search("[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith(("s", "x", "ch", "sh")) else f"{name}s"
