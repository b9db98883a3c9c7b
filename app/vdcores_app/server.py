"""Serving the workbench on the loopback address."""

import getpass
import os
import socket
import sys
import threading
import time
import webbrowser
from pathlib import Path

from vdcores.errors import InputError
from vdcores_app.launch import Launch

HOST = "127.0.0.1"
SCRIPT = Path(__file__).parent / "pages" / "main.py"  # Streamlit's options are beside it, in .streamlit/
_USUAL_PORTS = range(8501, 8601)


def choose_port(wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        if _is_free(port):
            return port
    raise InputError(f"port {wanted or _USUAL_PORTS[0]} is in use or not allowed; give another with --port")


def url(port: int) -> str:
    return f"http://{HOST}:{port}"


def tunnel_command(port: int) -> str | None:
    """Under ssh, the command that brings the workbench to the user's own machine."""
    match os.environ.get("SSH_CONNECTION", "").split():
        case [_, _, address, ssh_port]:
            option = "" if ssh_port == "22" else f" -p {ssh_port}"
            return f"ssh -N -L {port}:{HOST}:{port}{option} {getpass.getuser()}@{address}"
    return None


def serve(launch: Launch, port: int, open_browser: bool) -> None:
    """Blocks until interrupted."""
    from streamlit.web import cli

    os.environ.update(launch.environment())
    if open_browser and _has_desktop():
        threading.Thread(target=_open_when_up, args=[port], daemon=True).start()
    cli.main(["run", str(SCRIPT), f"--server.address={HOST}", f"--server.port={port}"])


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _has_desktop() -> bool:
    if "SSH_CONNECTION" in os.environ:
        return False
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


def _open_when_up(port: int) -> None:
    for _ in range(300):
        try:
            socket.create_connection((HOST, port)).close()
        except OSError:
            time.sleep(0.1)
        else:
            webbrowser.open(url(port))
            return
