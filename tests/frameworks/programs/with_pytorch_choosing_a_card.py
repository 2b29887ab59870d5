"""A notebook that begins, as many tutorials do, by choosing a card by its number."""

import io
import os

import torch


def counts_before_first_use(settings):
    counts = {}
    for setting in settings:
        os.environ["CUDA_VISIBLE_DEVICES"] = setting
        counts[setting] = torch.cuda.device_count()
    assert not torch.cuda.is_initialized()
    return counts


def load_checkpoint(setting):
    """Loading checks the count of devices before anything has started CUDA."""
    os.environ["CUDA_VISIBLE_DEVICES"] = setting
    checkpoint = io.BytesIO()
    torch.save(torch.ones(4), checkpoint)
    checkpoint.seek(0)
    tensor = torch.load(checkpoint, map_location="cuda:0")
    return {
        "device": str(tensor.device),
        "count": torch.cuda.device_count(),
        "uuid": f"GPU-{torch.cuda.get_device_properties(0).uuid}",
        "total_mib": torch.cuda.mem_get_info()[1] >> 20,
    }


def used_by_nvml_mib(tensor_mib):
    before = torch.cuda.device_memory_used()
    _tensor = torch.empty(tensor_mib << 20, dtype=torch.uint8, device="cuda")
    return (torch.cuda.device_memory_used() - before) >> 20
