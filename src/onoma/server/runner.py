"""Runs an application on a port, in one process or several."""

import os
import socket
from collections.abc import Callable
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from onoma.errors import InputError
from onoma.parallel import exit_with_parent

_HEALTH_CHECK_TIMEOUT_SECONDS = 120  # A worker may be unresponsive this long while it compiles kernels.
_SHUTDOWN_TIMEOUT_SECONDS = 5


def open_listener(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its URL."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {str(error).rstrip('.')}. Choose another `port` or `host`."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def run_server(create_app: Callable[[], FastAPI], listener: socket.socket, workers: int = 1) -> None:
    """Serve until interrupted. There is no access log, since URLs contain user text."""
    config = uvicorn.Config(
        partial(_create_worker_app, create_app, os.getpid()) if workers > 1 else create_app,
        factory=True,
        workers=workers,
        ws="none",
        log_level="warning",
        access_log=False,
        timeout_worker_healthcheck=_HEALTH_CHECK_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    if workers > 1:
        Multiprocess(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run([listener])


def _create_worker_app(create_app: Callable[[], FastAPI], parent_id: int) -> FastAPI:
    exit_with_parent(parent_id)
    return create_app()
