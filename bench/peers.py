"""Times CuPy and PyTorch for the benchmarks. Prints lines of "row peer microseconds"."""

import importlib.util
import statistics
import timeit

CALLS, ROUNDS = 20000, 15

# For each module: how to set up, and the statement of each row.
PEERS: dict[str, tuple[str, dict[str, str]]] = {
    "cupy": (
        "import cupy; matrix = cupy.random.rand(1000, 512, dtype=cupy.float32)",
        {"construct": "cupy.empty((1000, 512), dtype=cupy.float32)", "slice": "matrix[10:500, 1:100]"},
    ),
    "torch": (
        "import torch; gpu = torch.device('cuda'); matrix = torch.rand(1000, 512, device=gpu)",
        {"construct": "torch.empty(1000, 512, device=gpu)", "slice": "matrix[10:500, 1:100]"},
    ),
}


def main() -> None:
    for peer, (setup, rows) in PEERS.items():
        if importlib.util.find_spec(peer) is None:
            continue
        for row, statement in rows.items():
            seconds = statistics.median(timeit.repeat(statement, setup, number=CALLS, repeat=ROUNDS))
            print(row, peer, 1e6 * seconds / CALLS)


if __name__ == "__main__":
    main()
