"""PyTorch, for the checks of on-demand slices and of parking. See `parking` for each probe."""

from __future__ import annotations

import time
from typing import Any

import torch

from fracspawner.diagnose.probes.serve import Missing

_SIDE = 256

_kept: dict[str, Any] = {}


def find_card() -> None:
    if torch.version.cuda is None:
        raise Missing("this PyTorch is built without CUDA")
    if not torch.cuda.is_available():
        raise Missing("PyTorch finds no card")


def first_use() -> str | None:
    try:
        torch.ones(1, device="cuda").cpu()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return None


def load(size_bytes: int) -> None:
    """A product is computed too, so that cuBLAS has state to lose."""
    on_host = torch.randint(256, (size_bytes,), dtype=torch.uint8)
    matrix = torch.rand(_SIDE, _SIDE).cuda()
    product = (matrix @ matrix).cpu()
    _kept.update(on_host=on_host, on_card=on_host.cuda(), matrix=matrix, product=product)


def wake() -> float:
    start = time.perf_counter()
    _kept["on_card"][:1].cpu()
    return time.perf_counter() - start


def changed(computes: bool) -> str | None:
    if not torch.equal(_kept["on_card"].cpu(), _kept["on_host"]):
        return "a tensor"
    product = (_kept["matrix"] @ _kept["matrix"]).cpu()
    return "a product" if computes and not torch.allclose(product, _kept["product"]) else None


def read_an_epoch() -> bool:
    """Whether the batches arrive whole. The loader's forked workers stay for the next epoch."""
    examples = torch.arange(1024.0)
    if "loader" not in _kept:
        _kept["loader"] = torch.utils.data.DataLoader(
            examples,
            batch_size=128,
            num_workers=2,
            pin_memory=True,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
    batches = [batch.cuda(non_blocking=True).cpu() for batch in _kept["loader"]]
    return bool(torch.equal(torch.cat(batches), examples))
