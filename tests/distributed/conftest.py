"""Ranks that last for a module's tests, since starting a process takes seconds."""

import multiprocessing
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))

import ranks


class Ranks:
    def __init__(self, size, folder, backend="ocl"):
        context = multiprocessing.get_context("spawn")
        self.pipes, self.processes = [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            process = context.Process(
                target=ranks.serve, args=(theirs, rank, size, folder, backend)
            )
            process.start()
            theirs.close()
            self.pipes.append(ours), self.processes.append(process)

    def run(self, function, *arguments):
        """Calls a function of ranks.py on every rank, and returns what each returned."""
        for pipe in self.pipes:
            pipe.send((function, arguments))
        results = []
        for pipe in self.pipes:
            assert pipe.poll(300), "a rank hangs"
            try:
                failure, result = pipe.recv()
            except EOFError:
                failure, result = None, "died"
            assert not failure, failure
            results.append(result)
        return results

    def close(self):
        for pipe in self.pipes:
            pipe.close()
        for process in self.processes:
            process.join(20)
            process.kill()


@pytest.fixture(
    scope="module", params=[2, pytest.param(3, marks=pytest.mark.sample(3, "three ranks"))]
)
def group(request, tmp_path_factory):
    made = Ranks(request.param, tmp_path_factory.mktemp("ranks"))
    yield made
    made.close()
