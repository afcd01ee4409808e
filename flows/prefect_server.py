"""The embedded Prefect server's process. It stops when its stdin closes, so it never outlives a killed job."""

import os
import socket
import sys
import threading
import time

import uvicorn


def serve(descriptor: int) -> None:
    server = uvicorn.Server(uvicorn.Config("prefect.server.api.server:create_app", factory=True, log_level="error"))

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True
        time.sleep(10)
        os._exit(0)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
