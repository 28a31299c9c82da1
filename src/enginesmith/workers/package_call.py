"""Call one of enginesmith's own functions in the slim image."""

import io
import pickle
import sys
from pathlib import Path
from typing import Any, Dict

import protocol


def call(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    sys.modules["enginesmith"].__path__ = [inputs["package"]]

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: str) -> Path:
            return Path(out, request["result"]) if key == "result" else Path(inputs[key])

    function, arguments, expected_error = Unpacker(io.BytesIO(bytes.fromhex(request["call"]))).load()
    try:
        return {"value": function(*arguments)}
    except expected_error as error:
        raise protocol.Fault(str(error), error.status) from None


if __name__ == "__main__":
    protocol.main(call)
