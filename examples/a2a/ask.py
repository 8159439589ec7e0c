"""Asks the mesh with the A2A SDK's client: `python ask.py KILOS [URL]`."""

import asyncio
import os
import sys
from uuid import uuid4

import httpx
from a2a import helpers, types
from a2a.client import ClientConfig, create_client


async def ask(kilos, url="http://127.0.0.1:8080"):
    headers = {"Authorization": f"Bearer {os.environ['AGENTMESH_TOKEN']}"}
    async with httpx.AsyncClient(headers=headers, timeout=None) as http:
        client = await create_client(url, ClientConfig(httpx_client=http))
        parcel = helpers.new_data_part({"kilos": float(kilos)})
        message = types.Message(message_id=str(uuid4()), role=types.Role.ROLE_USER, parts=[parcel])
        async for event in client.send_message(types.SendMessageRequest(message=message)):
            if text := helpers.get_stream_response_text(event):
                print(text)


asyncio.run(ask(*sys.argv[1:]))
