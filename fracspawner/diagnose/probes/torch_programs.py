"""Short PyTorch programs that give the same losses every time. Each returns its losses."""

from __future__ import annotations

import os
from typing import Any

import torch

from fracspawner.diagnose.probes.training import TrainingJob

_STEPS = 24
_BATCH = 32


def dataloader() -> list[float]:
    """The workers are forked from a process that has a context, once for each epoch."""
    job = _repeatable_job("convnet", _BATCH * 4)
    examples = torch.utils.data.TensorDataset(job.inputs.cpu(), job.labels.cpu())
    loader = torch.utils.data.DataLoader(
        examples, _BATCH, num_workers=2, pin_memory=True, multiprocessing_context="fork"
    )
    return [
        job.step(*(each.cuda(non_blocking=True) for each in batch)).item()
        for _epoch in range(_STEPS // len(loader))
        for batch in loader
    ]


def graphs() -> list[float]:
    """A whole step is captured, after the warm-up on a side stream that PyTorch asks for."""
    job, side, graph = _repeatable_job("mlp", _BATCH), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            job.step(job.inputs, job.labels)
    torch.cuda.current_stream().wait_stream(side)
    job.optimizer.zero_grad()
    with torch.cuda.graph(graph):
        loss = job.step(job.inputs, job.labels)

    def replay() -> Any:
        graph.replay()
        return loss.item()

    return [replay() for _ in range(_STEPS)]


def compiled() -> list[float]:
    job = _repeatable_job("mlp", _BATCH)
    job.network = torch.compile(job.network, fullgraph=True)
    return [job.step(job.inputs, job.labels).item() for _ in range(_STEPS)]


def _repeatable_job(name: str, batch: int) -> TrainingJob:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    return TrainingJob(name, batch)
