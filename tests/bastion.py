"""An SSH server on loopback that knows no accounts, and only forwards to one local port.

Usage: bastion.py PORT KEY FORWARD_PORT
"""

import asyncio
import sys

import asyncssh

port, key, forward_port = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])


class Bastion(asyncssh.SSHServer):
    def connection_requested(self, host, port, origin_host, origin_port):
        return (host, port) == ("127.0.0.1", forward_port)


async def serve():
    await asyncssh.create_server(Bastion, "127.0.0.1", port, server_host_keys=[key], authorized_client_keys=key + ".pub")
    print("listening", flush=True)
    await asyncio.Event().wait()


asyncio.run(serve())
