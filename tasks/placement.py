"""How many Ray actors a job gets, and what each owns."""

from collections.abc import Sequence

from ..ops.options import RunOptions
from .ray_pool import Resources, Share

CORES_A_TRIAL = 2  # tracking and mapping run side by side, and a starved mapper changes the result
_CORES_A_PROCESS = 4  # beside a GPU: one Python process cannot feed more codec threads than this
_PROCESSES_A_GPU = 4
_MOST_TRAINING_CORES = 16


def _share(cpus: float, gpus: float = 0) -> Share:
    return {"num_cpus": cpus, "num_gpus": gpus}, max(1, int(cpus))


def fill(nodes: Sequence[Resources], device: str) -> list[Share]:
    """GPU actors if there are GPUs, else one actor a core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1] if device != "cpu" else []
    if device == "cuda" and not with_gpus:  # an autoscaler may yet bring a node, whose size is unknown
        return [(_share(1, 1)[0], _CORES_A_PROCESS)]
    actors: list[Share] = []
    for node in with_gpus:
        gpus, cores = int(node["GPU"]), int(node.get("CPU", 0))
        sharing = max(1, min(_PROCESSES_A_GPU, cores // gpus // _CORES_A_PROCESS))
        actors += [_share(cores // (gpus * sharing), int(1e4 / sharing) / 1e4)] * (gpus * sharing)
    return actors or [_share(1)] * max(1, sum(int(node.get("CPU", 0)) for node in nodes))


def for_shards(nodes: Sequence[Resources], private: bool, options: RunOptions, shards: int) -> list[Share]:
    """More `workers` than fit are asked for all the same, which is what makes an autoscaler add nodes."""
    shares = fill(nodes, options.device)
    if private and not shares[0][0]["num_gpus"] and shards < len(shares) and not options.workers:
        shares = [_share(len(shares) // shards)] * shards
    return [shares[number % len(shares)] for number in range(min(shards, options.workers or len(shares)))]


def for_trials(nodes: Sequence[Resources], workers: int | None, trials: int) -> list[Share]:
    cores = [int(node.get("CPU", 0)) for node in nodes]
    count = min(trials, workers or max(1, sum(node // CORES_A_TRIAL for node in cores)))
    if not any(cores):  # a head node, whose autoscaler has yet to bring workers
        return [_share(CORES_A_TRIAL)] * count
    each = min(CORES_A_TRIAL, max(cores), sum(cores) // count) if count <= sum(cores) else sum(cores) / count
    return [(_share(each)[0], CORES_A_TRIAL)] * count


def for_training(nodes: Sequence[Resources], device: str) -> list[Share]:
    gpus = int(device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes)))
    free = (node.get("CPU", 1) // max(1, node.get("GPU", 0) * gpus) for node in nodes if node.get("GPU", 0) >= gpus)
    return [_share(max(1, min(_MOST_TRAINING_CORES, int(max(free, default=1)))), gpus)]
