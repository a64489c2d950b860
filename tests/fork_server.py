"""Starts Python programs as forks of a process that has imported torch, which saves seconds each.

    fork_server.py SOCKET               serves, until its standard input ends
    fork_server.py SOCKET ARGUMENT...   stands for `python ARGUMENT...`

The fork takes over the second command's streams, folder and environment. Only then does it load
torch-ocl, and it ends as any interpreter does, with its exit handlers.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import types


def ask(address, arguments):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b" "], [0, 1, 2])
    connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
    status = int(connection.makefile().readline())
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def serve(listener):
    """Returns a connection, in a new process for each."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            return connection
        connection.close()
        os.waitpid(-1, os.WNOHANG)  # an earlier one
    sys.exit()


def watch(child, connection):
    """Tells the command how its program ended, or ends the program if the command was killed."""
    if connection in select.select([os.pidfd_open(child), connection], [], [])[0]:
        os.kill(child, signal.SIGKILL)
    else:
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def run(first, *rest):
    if first == "-c":
        sys.argv = [first, *rest[1:]]
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(rest[0], vars(main))
    elif first == "-m":
        sys.argv = list(rest)
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = [first, *rest], os.path.dirname(os.path.abspath(first))
        runpy.run_path(first, run_name="__main__")


def main(address):
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("listening", flush=True)
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    import torch

    gc.freeze()
    connection = serve(listener)
    streams = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile() as request:
        arguments, folder, environment = json.loads(request.readline())
    if child := os.fork():
        watch(child, connection)
    listener.close(), connection.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number), os.close(stream)
    os.chdir(folder)
    os.environ.clear(), os.environ.update(environment)
    sys.path[:1] = [folder, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    if torch._is_device_backend_autoload_enabled():
        torch._import_device_backends()
    run(*arguments)


if __name__ == "__main__":
    ask(sys.argv[1], sys.argv[2:]) if sys.argv[2:] else main(sys.argv[1])
