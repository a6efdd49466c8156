"""The Python codec pipe described in ../README.md."""

import asyncio
import json
import sys
from base64 import b64decode, b64encode

from temporalio.api.common.v1 import Payloads

from rowcast_codec import CodecError, RowcastCodec


def answer(line: str) -> dict[str, str]:
    request = json.loads(line)
    batch = Payloads.FromString(b64decode(request["payloads"]))
    try:
        codec = RowcastCodec(request["keyring"], request["compression"])
        apply = codec.encode if request["action"] == "encode" else codec.decode
        result = Payloads(payloads=asyncio.run(apply(batch.payloads)))
    except CodecError as error:
        return {"error": str(error)}
    return {"payloads": b64encode(result.SerializeToString()).decode()}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(line)), flush=True)
