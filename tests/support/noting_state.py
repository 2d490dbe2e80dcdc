"""A ledger's state in a dictionary, which notes what a call reads and writes.

It imports nothing of the product's, since the first release ran it too when it wrote the golden calls.
"""

import hashlib


class NotingState:
    """The state as one call sees it. `records` is left as it was until `commit`."""

    def __init__(self, records):
        self.records, self.reads, self.scans, self.writes = records, set(), set(), {}

    def get(self, key):
        self.reads.add(key)
        return self.records.get(key)

    def get_many(self, keys):
        self.reads.update(keys)
        return [self.records.get(key) for key in keys]

    def scan(self, prefix):
        self.scans.add(prefix)
        return sorted(item for item in self.records.items() if item[0].startswith(prefix))

    def put(self, key, value):
        self.writes[key] = value

    def delete(self, key):
        self.writes[key] = None

    def commit(self):
        for key, value in self.writes.items():
            if value is None:
                self.records.pop(key, None)
            else:
                self.records[key] = value

    def effects(self, result, work):
        """Returns all that two endorsers must agree on, with each value cut down to a short digest."""
        return {
            "reads": sorted(self.reads),
            "scans": sorted(self.scans),
            "writes": {key: value and _short(value) for key, value in sorted(self.writes.items())},
            "result": _short(result),
            "must be gone": _short(b"".join(sorted(work.deleted))),
        }


class WorkOnEveryFile:
    """Computes each model again, even from files that were erased later, which no audit can."""

    def __init__(self, store, compute):
        self.store, self.compute, self.deleted = store, compute, []

    def result(self, job):
        return self.compute(self.store, job, publish=False)

    def require_deleted(self, digests, current_model):
        self.deleted = digests


def _short(value):
    return hashlib.sha256(value).hexdigest()[:8]
