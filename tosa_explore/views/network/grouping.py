"""Joins the items of a graph into larger nodes by their names, without making a cycle."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

_SMALLEST_BLOCK = 4  # layers
_NUMBERED_PREFIX = re.compile(r"\d[a-z]?(?=[_/.])")


def _reaches(start: int, goals: Collection[int], readers: Sequence[set[int]]) -> bool:
    seen, pending = {start}, [start]
    while pending:
        found = readers[pending.pop()] - seen
        if not found.isdisjoint(goals):
            return True
        seen |= found
        pending += found
    return False


def grouped(keys: Sequence[Hashable], sources: Sequence[Iterable[int]]) -> list[list[int]]:
    """The items of each group, where items come after their `sources`. A group stands where its last item does.

    Items with one key are one group, unless others stand between them, as when a layer is called twice.
    """
    groups: list[list[int]] = []
    readers: list[set[int]] = []
    latest: dict[Hashable, int] = {}
    group_of: list[int] = []
    for item, (key, read) in enumerate(zip(keys, sources)):
        before, group = {group_of[each] for each in read}, latest.get(key)
        if group is None or _reaches(group, before, readers):
            latest[key] = group = len(groups)
            groups.append([])
            readers.append(set())
        groups[group].append(item)
        group_of.append(group)
        for other in before - {group}:
            readers[other].add(group)
    return sorted(groups, key=lambda items: items[-1])


def block_names(names: Sequence[str]) -> list[str]:
    """For each layer, the repeated block that its name puts it in, such as conv2_block1, or else ""."""
    prefixes = [[name[: found.end()] for found in _NUMBERED_PREFIX.finditer(name)] for name in names]
    sizes = Counter(prefix for each in prefixes for prefix in each)
    alike = defaultdict(list)
    for prefix, size in sizes.items():
        if size >= _SMALLEST_BLOCK:
            alike[re.sub(r"\d+[a-z]?", "#", prefix)].append(prefix)
    repeated = {prefix for family in alike.values() if len(family) > 1 for prefix in family}
    return [next((prefix for prefix in reversed(each) if prefix in repeated), "") for each in prefixes]
