"""A contract that does what its argument says. Run as a program, it is a chaincode server."""

import json
import sys
import time

from fl_core.ledger.contract_api import NotReady, Refused


def contract(call, state):
    if call.function == "echo":
        return call.argument
    if call.function == "keep":
        state.put("kept", call.argument)
        return b""
    results = [_step(call, state, *step) for step in json.loads(call.argument)]
    return json.dumps(results).encode()


def _text(value):
    return None if value is None else value.decode()


def _step(call, state, name, *arguments):
    match name, *arguments:
        case "get", key:
            return _text(state.get(key))
        case "get_many", keys:
            return [_text(value) for value in state.get_many(keys)]
        case "scan", prefix:
            return [(key, _text(value)) for key, value in state.scan(prefix)]
        case "size", key:
            return len(state.get(key))
        case "put", key, value:
            return state.put(key, value.encode())
        case "fill", prefix, count:
            for number in range(count):
                state.put(f"{prefix}{number:06}", str(number).encode())
            return None
        case "delete", key:
            return state.delete(key)
        case "increment", key:
            count = int(state.get(key) or 0) + 1
            state.put(key, str(count).encode())
            return count
        case ("caller",):
            caller = call.caller
            return [caller.organisation, sorted(caller.units), caller.certificate_digest.hex(), call.tx_id]
        case ("where",):
            return sys.argv[-1]
        case "at", organisation, step:
            return _step(call, state, *step) if sys.argv[-1] == organisation else None
        case "sleep", seconds:
            return time.sleep(seconds)
        case "refuse", message:
            raise Refused(message)
        case "not_ready", message:
            raise NotReady(message)
    raise RuntimeError("no such step")


if __name__ == "__main__":
    from network.fabric.chaincode_server import main

    main(lambda folder: contract)
