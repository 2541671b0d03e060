"""Merge patches, and the three-way diff with which the host makes one of a plugin's edits."""

from typing import Any

from .._json import at


def merged(target: Any, patch: Any) -> Any:
    """Returns `target` with a merge patch applied. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), change)
    return result


def difference(stored: Any, before: Any, after: Any) -> Any:
    """Returns a plugin's edits as a merge patch, which is `{}` if there are none.

    `stored` is the object that the host returned, `before` is the part of it that the plugin's type
    models, and `after` is that part with the edits.
    """
    if isinstance(before, dict) and isinstance(after, dict):
        return dict.fromkeys(key for key in before if key not in after) | {
            key: difference(at(stored, key), before.get(key), new)
            for key, new in after.items()
            if new != before.get(key)
        }
    if all(isinstance(value, list) for value in (stored, before, after)) and (
        stored != before and len(stored) == len(before)
    ):
        return _with_unmodelled_fields(stored, before, after)
    return after


def _with_unmodelled_fields(stored: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
    """Builds the replacement for an edited array.

    A merge patch replaces the whole array, so each item that stays must keep the stored fields that
    the plugin's type does not model.
    """
    free = list(range(len(before)))
    items: dict[int, Any] = {}
    # Unchanged items are matched first, so that an edited item cannot take their place.
    for matches in (lambda old, new: old == new, _same_identity):
        for position, new in enumerate(after):
            if position in items:
                continue
            origin = next((index for index in free if matches(before[index], new)), None)
            if origin is not None:
                free.remove(origin)
                item, old = stored[origin], before[origin]
                items[position] = item if old == new else merged(item, difference(item, old, new))
    return [items.get(position, new) for position, new in enumerate(after)]


def _same_identity(old: Any, new: Any) -> bool:
    """Reports whether two list items are the same entry, by their `uid`, `name` or `type`."""
    key = next((key for key in ("uid", "name", "type") if at(old, key) is not None), None)
    return key is not None and at(old, key) == at(new, key)


def replaced_arrays(stored: Any, patch: Any) -> list[list[str]]:
    """Returns the paths at which a patch replaces or removes an array."""
    if isinstance(patch, dict):
        return [
            [key, *below]
            for key, change in patch.items()
            for below in replaced_arrays(at(stored, key), change)
        ]
    return [[]] if isinstance(patch, list) or isinstance(stored, list) else []
