"""The agents of the test meshes. They run in the cluster."""

import asyncio
import os
import urllib.request


def front(input_data, context):
    return input_data


async def work(input_data, context):
    if "ledger" in input_data:
        await asyncio.to_thread(urllib.request.urlopen, f"http://ledger:8000/?call={input_data['ledger']}")
    await asyncio.sleep(input_data.get("seconds", 0))
    return {"word": os.environ.get("WORD")}
