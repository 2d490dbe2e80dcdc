"""Rounds that are too large or too odd for a small ledger: what each endorser must compute from their files."""

import json

import numpy as np
from chaincode.work import compute
from wire import records_pb2 as pb
from wire import tensors
from wire.definition import layout_in
from wire.signing import encode
from wire.store import open_store


class Files:
    """A model's files. Their values repeat, so that they take little room in the archive."""

    def __init__(self, store, size):
        shapes = {"a": ("F32", size), "b": ("F32", 3), "c": ("F64", 2), "d": ("F32", 0)}
        definition = pb.Definition()
        for name, (dtype, length) in shapes.items():
            definition.tensors.add(name=name, dtype=dtype, shape=[length], role="parameter")
        self.store, self.layout, self.chance, self.count = store, layout_in(definition), np.random.default_rng(size), 0
        self.definition, self.base = store.put(encode(definition)), self.update()

    def contents(self, **given):
        self.count += 1
        values = {
            each.name: np.resize(given.get(each.name, self.chance.normal(size=7)), each.shape) for each in self.layout
        }
        typed = {each.name: values[each.name].astype(tensors.DTYPES[each.dtype]) for each in self.layout}
        return tensors.encode(typed, self.count.to_bytes(32))

    def update(self, **given):
        return self.store.put(self.contents(**given))

    def reordered(self):
        """Returns an update whose tensors lie in another order than the usual one."""
        contents = self.contents()
        end = 8 + int.from_bytes(contents[:8], "little")
        header = json.loads(contents[8:end])
        start, stop = header["a"]["data_offsets"][0], header["b"]["data_offsets"][1]
        header["b"]["data_offsets"], header["a"]["data_offsets"] = [start, start + 12], [start + 12, stop]
        text = json.dumps(header).encode()
        return self.store.put(len(text).to_bytes(8, "little") + text + contents[end:])

    def job(self, inputs, **fields):
        return pb.Job(definition=self.definition, base_model=self.base, context=b"golden", inputs=inputs, **fields)


def jobs_on(files, count):
    updates = [files.reordered(), *(files.update() for _ in range(count - 1))]
    inputs = [pb.Job.Input(update=digest, weight=number + 1) for number, digest in enumerate(updates)]
    malformed = [pb.Job.Input(update=files.store.put(b"no tensors"), weight=1)]
    for rule in pb.Aggregation.values():
        yield files.job(inputs, aggregation=rule)
        yield files.job(inputs, aggregation=rule, robustness=pb.Robustness(outliers=1, keep=2, clip_norm=2.0))
        yield files.job(malformed, aggregation=rule)
    yield files.job([pb.Job.Input(update=each, coefficient=-1 / 3, clip_norm=2.0) for each in updates], correction=True)
    overflows = pb.Job.Input(update=files.update(c=[1e300]), weight=1, stored=updates[0])
    pairs = [pb.Job.Input(update=new, weight=2, stored=old) for new, old in zip(updates, updates[::-1], strict=True)]
    yield files.job([overflows], calibration=True)
    yield files.job([overflows, *pairs], calibration=True)


def large(sample):
    store = open_store(sample / "every-file")
    with (sample / "jobs.jsonl").open("w") as output:
        for size, count in ((5, 70), (9 * 4096, 5)):  # many updates, and long tensors
            for job in jobs_on(Files(store, size), count):
                result = compute(store, job, publish=False)
                print(json.dumps({"job": encode(job).hex(), "result": encode(result).hex()}), file=output)


JOBS = {"large": large}
