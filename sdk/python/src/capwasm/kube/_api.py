"""Reading and writing objects of one kind."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic

from .._arguments import require, require_count
from .._errors import AlreadyExistsError, ConflictError, HostError, NotFoundError
from .._host import Query, host
from .._json import at, dumps
from .._model import encode
from . import _resource, _selectors
from ._kind import Kind
from ._metadata import Metadata
from ._resource import R, Resource
from ._selectors import FieldRequirement, LabelSelector

_MAX_CONFLICT_RETRIES = 4


class Page(list[R]):
    """One page of a list, sorted by namespace and then by name."""

    cursor: str | None = None
    """The cursor of the next page. It is set when this page is full, so the next may be empty."""


class Api(Generic[R]):
    """A client for the objects of one kind, as in `Api(Rack)` or `Api(Untyped, kind)`.

    It uses the subject's namespace unless `namespace` names another. With `workload` it uses the
    workload cluster of the subject's Cluster, and with `live` it reads from the API server instead
    of the cache. With `only_shared`, it gets and lists only the objects that the subject's
    namespace may use. These are its own objects, objects that another namespace shares with it, and
    cluster-scoped objects that are not restricted to other namespaces.

    Every read is a subscription: the subject gets another pass when the result would change. To
    avoid needless passes, filter lists in the query rather than in your own code, and select only
    the fields that you need.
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
        """Returns the object of this name, if it exists.

        With `fields`, it reads only those paths and the fields that identify the object.
        """
        query = self._object_query(name)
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
        """Returns the objects that match all filters.

        Changes to objects beyond `limit` trigger no pass.
        """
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
        """Creates an object and returns it as stored.

        Its status is not sent, because the API server would ignore it.
        """
        document = _resource.to_json(resource)
        document.pop("status", None)
        if self._kind.version:
            document |= {"apiVersion": self._kind.api_version, "kind": self._kind.name}
        return _resource.read(
            self._model, host().create(self._object_query(resource), dumps(document))
        )

    def create_if_absent(self, resource: R) -> R | None:
        """Works like `create`, but returns None if the name is in use."""
        try:
            return self.create(resource)
        except AlreadyExistsError:
            return None

    def update(
        self, resource: R, *, if_unchanged: bool = False, subresource: str | None = None
    ) -> None:
        """Writes your edits of an object that was read, and sends nothing if there are none.

        It writes the metadata and spec first and then the status, unless `subresource` names one
        target for all edits. It raises `ConflictError` if the object was replaced by another of the
        same name. With `if_unchanged`, or if the edits replace a list, it also does so if the
        object has changed in any way since it was read.
        """
        edit = _resource.edit_of(resource)
        if edit is None:
            return
        origin = _resource.origin_of(resource)
        query = self._write_query(resource, if_unchanged)
        query.fields, query.subresource = origin.fields, subresource
        result = json.loads(host().update(query, origin.text, edit.before, edit.after))
        fields = () if result["isWhole"] else origin.fields
        _resource.refresh(resource, dumps(result["object"]), fields)

    def modify(self, resource: R, edit: Callable[[R], bool]) -> bool:
        """Edits an object that others also write, when the edit is valid only in some states.

        `edit` changes the object and returns true, or returns false to decline. Its changes are
        written only to the version that it saw. After a conflict, it runs again on the API server's
        current object, up to four times. The result is false if `edit` declined, or if the object
        was deleted or replaced.

        An edit of both `status` and other fields takes two writes, so on a retry `edit` may see its
        own first write.
        """
        for retries_left in range(_MAX_CONFLICT_RETRIES, -1, -1):
            is_edited = edit(resource)
            if not isinstance(is_edited, bool):
                raise TypeError("edit must return True to write its changes, or False to decline")
            if not is_edited:
                break
            try:
                self.update(resource, if_unchanged=True)
            except NotFoundError:
                break
            except ConflictError:
                if not retries_left:
                    raise
            else:
                return True
            query = self._object_query(resource)
            query.live, query.only_shared = True, self._only_shared
            query.fields = _resource.origin_of(resource).fields
            text = host().get(query)
            if text is None or at(json.loads(text), "metadata", "uid") != resource.metadata.uid:
                break
            _resource.refresh(resource, text, query.fields)
        return False

    def patch(
        self, target: R | str, patch: Mapping[str, Any], *, subresource: str | None = None
    ) -> None:
        """Applies a JSON merge patch to an object that was read, or to whichever has this name."""
        query = self._write_query(target, conditional=False)
        query.subresource = subresource
        host().patch(query, dumps(encode(patch)))

    def delete(self, target: R | str, *, if_unchanged: bool = False) -> bool:
        """Deletes an object that was read, or whichever has this name.

        Returns true if the object is gone, and false if finalizers still keep it.
        """
        return host().delete(self._write_query(target, if_unchanged))

    def event(self, target: R | str, reason: str, message: str, *, warning: bool = False) -> None:
        """Records an event on an object of the management cluster that the plugin may `get`."""
        require(str, reason=reason, message=message)
        host().event(self._object_query(target), reason, message, warning)

    def _object_query(self, target: R | str) -> Query:
        metadata = _metadata(target)
        name, namespace = metadata.name, metadata.namespace or self._namespace
        require(str, name=name, namespace=namespace)
        return Query(kind=self._kind, namespace=namespace, name=name, workload=self._workload)

    def _write_query(self, target: R | str, conditional: bool) -> Query:
        query = self._object_query(target)
        metadata = _metadata(target)
        query.uid = metadata.uid
        if conditional and not metadata.resource_version:
            raise HostError("invalid", f"{query.name} must be read to tell whether it changed")
        query.resource_version = metadata.resource_version if conditional else None
        return query


def _metadata(target: Resource | str) -> Metadata:
    return target.metadata if isinstance(target, Resource) else Metadata(target)


def field_paths(fields: Sequence[str]) -> tuple[str, ...]:
    """Rejects a single string, which would be taken for a sequence of one-letter paths."""
    if isinstance(fields, str):
        raise TypeError(f"fields takes a list of paths, such as [{fields!r}]")
    return tuple(fields)
