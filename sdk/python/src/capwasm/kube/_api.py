"""Reading and writing objects of one kind."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic

from .._arguments import require, require_count
from .._errors import HostError
from .._host import Query, host
from .._json import dumps
from .._model import encode
from . import _resource, _selectors
from ._kind import Kind
from ._metadata import Metadata
from ._resource import R, Resource
from ._selectors import FieldRequirement, LabelSelector


class Page(list[R]):
    """Listed objects, sorted by namespace, then name."""

    cursor: str | None = None
    """Set if the list reached its limit. It leads to the next page, which may be empty."""


class Api(Generic[R]):
    """The objects that a `Resource` models, as in `Api(Rack)` or `Api(Untyped, kind)`.

    It works in the subject's namespace unless `namespace` names another. `workload` turns it to
    the workload cluster of the subject's Cluster, and `live` has it ask the API server instead of
    the cache. With `only_shared`, gets and lists return only what is open to the subject's
    namespace: its own objects, those that their owners share with it, and those without a
    namespace unless they are confined to others.

    Reads are subscriptions: the subject gets another pass when their result would change. So
    filter lists here and not in your own code, and name the `fields` that you need.
    """

    def __init__(
        self,
        model: type[R],
        kind: Kind | None = None,
        *,
        namespace: str | None = None,
        workload: bool = False,
        live: bool = False,
        only_shared: bool = False,
    ) -> None:
        self._model = model
        self._kind = _resource.kind_of(model, kind)
        self._namespace = namespace or ""
        self._workload = workload
        self._live = live
        self._only_shared = only_shared

    def get(self, name: str, *, fields: Sequence[str] = ()) -> R | None:
        """The object of this name, if it exists: whole, or its identity and these field paths."""
        query = self._about(name)
        query.live, query.fields = self._live, field_paths(fields)
        query.only_shared = self._only_shared
        text = host().get(query)
        return None if text is None else _resource.read(self._model, text, query.fields)

    def list(
        self,
        *,
        labels: Mapping[str, str] | LabelSelector | None = None,
        where: Iterable[FieldRequirement] = (),
        fields: Sequence[str] = (),
        all_namespaces: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[R]:
        """The objects that pass all tests. Those beyond `limit` wake nobody."""
        if limit is not None:
            require_count(limit=limit)
        if not isinstance(labels, LabelSelector):
            labels = LabelSelector(match_labels=dict(labels or {}))
        query = Query(
            kind=self._kind,
            namespace="" if all_namespaces else self._namespace,
            all_namespaces=all_namespaces,
            workload=self._workload,
            live=self._live,
            only_shared=self._only_shared,
            labels=_selectors.requirements(labels),
            where=[_selectors.check(test) for test in where],
            fields=field_paths(fields),
            limit=limit,
            cursor=cursor,
        )
        texts, next_cursor = host().list(query)
        page = Page(_resource.read(self._model, text, query.fields) for text in texts)
        page.cursor = next_cursor
        return page

    def create(self, resource: R) -> R:
        """Returns the object as stored. Its status is not sent, as the API server ignores it."""
        document = _resource.to_json(resource)
        document.pop("status", None)
        if self._kind.version:
            document |= {"apiVersion": self._kind.api_version, "kind": self._kind.name}
        return _resource.read(self._model, host().create(self._about(resource), dumps(document)))

    def update(
        self, resource: R, *, if_unchanged: bool = False, subresource: str | None = None
    ) -> None:
        """Writes your edits of an object that was read, and nothing if there are none.

        Metadata and spec go first, then the status, unless all is for one `subresource`. It raises
        `ConflictError` if another object has taken the name. With `if_unchanged`, or if the edits
        replace a list, it does so after any change since the read.
        """
        patch = _resource.edits(resource)
        if not patch:
            return
        conditional = _resource.replaces_array(resource, patch) or if_unchanged
        steps = {subresource: patch}
        if subresource is None and "status" in patch:
            steps["status"] = {"status": patch.pop("status")}
        for target, step in steps.items():
            if not step:
                continue
            query = self._to_write(resource, conditional)
            query.subresource = target
            reply = host().patch(query, dumps(step))
            stored = json.loads(reply)["metadata"]
            # After an unconditional write the new version may cover changes that we have not seen,
            # so it is only taken together with the whole object, below.
            if conditional:
                resource.metadata.resource_version = stored["resourceVersion"]
                step.setdefault("metadata", {})["resourceVersion"] = stored["resourceVersion"]
            _resource.mark_sent(resource, step)
        # A plugin that may not `get` the object is told its identity only.
        if "creationTimestamp" in stored:
            _resource.refresh(resource, reply)

    def patch(
        self, target: R | str, patch: Mapping[str, Any], *, subresource: str | None = None
    ) -> None:
        """Applies a JSON merge patch to this very object, or to whichever has this name."""
        query = self._to_write(target, conditional=False)
        query.subresource = subresource
        host().patch(query, dumps(encode(patch)))

    def delete(self, target: R | str, *, if_unchanged: bool = False) -> bool:
        """Deletes this very object, or whichever has this name.

        Returns true if it is gone, and false while finalizers hold it.
        """
        return host().delete(self._to_write(target, if_unchanged))

    def event(self, target: R | str, reason: str, message: str, *, warning: bool = False) -> None:
        """Records an event on an object of the management cluster that the plugin may `get`."""
        require(str, reason=reason, message=message)
        host().event(self._about(target), reason, message, warning)

    def _about(self, target: R | str) -> Query:
        metadata = _metadata(target)
        name, namespace = metadata.name, metadata.namespace or self._namespace
        require(str, name=name, namespace=namespace)
        return Query(kind=self._kind, namespace=namespace, name=name, workload=self._workload)

    def _to_write(self, target: R | str, conditional: bool) -> Query:
        query = self._about(target)
        metadata = _metadata(target)
        query.uid = metadata.uid
        if conditional and not metadata.resource_version:
            raise HostError("invalid", f"{query.name} must be read to tell whether it changed")
        query.resource_version = metadata.resource_version if conditional else None
        return query


def _metadata(target: Resource | str) -> Metadata:
    return target.metadata if isinstance(target, Resource) else Metadata(target)


def field_paths(fields: Sequence[str]) -> tuple[str, ...]:
    """Refuses a lone string, which would pass for a sequence of one-letter paths."""
    if isinstance(fields, str):
        raise TypeError(f"fields takes a list of paths, such as [{fields!r}]")
    return tuple(fields)
