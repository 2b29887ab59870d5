"""What a student does with PyTorch. Sizes are in MiB. No value that a kernel gives is looked at."""

import os
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

MIB = 2**20
held = []


def card():
    """Counted before CUDA starts, which PyTorch does through NVML."""
    count = torch.cuda.device_count()
    properties = torch.cuda.get_device_properties(0)
    return {
        "count": count,
        "uuid": f"GPU-{properties.uuid}",
        "totals": [properties.total_memory / MIB, torch.cuda.mem_get_info()[1] / MIB],
        "allocator": torch.cuda.get_allocator_backend(),
    }


def take(mib):
    held.append(torch.empty(mib * MIB, dtype=torch.uint8, device="cuda"))
    return str(held[-1].device)


def exhaust(piece_mib):
    for count in range(200):
        try:
            take(piece_mib)
        except torch.OutOfMemoryError as error:
            return {"taken": count * piece_mib, "error": str(error)}
    raise AssertionError("it was never refused")


def expands():
    return all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())


def drop():
    """The tensors go, and their memory stays in PyTorch's cache."""
    held.clear()


def empty_cache():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def exhaust_in_a_capture(piece_mib):
    graph, number = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
    number += 1
    with torch.cuda.graph(graph):
        number += 1
        seen = exhaust(piece_mib)
        number += 1
    graph.replay()
    torch.cuda.synchronize()
    drop()
    return seen


def _mlp():
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)), (32, 64)


def _resnet():
    from torchvision.models import resnet18

    return resnet18(num_classes=10), (8, 3, 64, 64)


def _transformer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(16 * 64, 10)), (8, 16, 64)


class _Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 32, num_layers=2, dropout=0.1, bidirectional=True, batch_first=True)
        self.head = nn.Linear(64, 10)

    def forward(self, sequences):
        return self.head(self.lstm(sequences)[0][:, -1])


def _lstm():
    return _Recurrent(), (4, 12, 8)


MODELS = {"mlp": _mlp, "resnet": _resnet, "transformer": _transformer, "lstm": _lstm}


def _train(model, batches, mixed=False):
    optimizer = torch.optim.AdamW(model.parameters())
    scaler, steps = torch.amp.GradScaler(enabled=mixed), 0
    for inputs, labels in batches:
        optimizer.zero_grad()
        with torch.autocast("cuda", enabled=mixed):
            outputs = model(inputs.to("cuda", non_blocking=True))
            loss = nn.functional.cross_entropy(outputs, labels.to("cuda", non_blocking=True))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        loss.item()
        steps += 1
    devices = {str(each.device) for weight in model.parameters() for each in (weight, weight.grad)}
    return {"steps": steps, "devices": sorted(devices)}


def _examples(shape):
    return torch.randn(shape), torch.randint(10, shape[:1])


def train(model="mlp", steps=3, mixed=False):
    network, shape = MODELS[model]()
    return _train(network.cuda(), [_examples(shape)] * steps, mixed)


def train_compiled(steps):
    from torch._dynamo.utils import counters

    network, shape = _mlp()
    trained = _train(torch.compile(network.cuda(), fullgraph=True), [_examples(shape)] * steps)
    return trained | {"graphs": counters["stats"]["unique_graphs"]}


def train_from_forked_workers(workers):
    network, (batch, width) = _mlp()
    network.cuda()
    seen = {"pids": set(), "pinned": set()}
    loader = DataLoader(
        TensorDataset(*_examples((4 * batch, width))),
        batch_size=batch,
        num_workers=workers,
        multiprocessing_context="fork",
        pin_memory=True,
        collate_fn=lambda rows: (*torch.utils.data.default_collate(rows), os.getpid()),
    )

    def two_epochs():
        for _ in range(2):
            for inputs, labels, pid in loader:
                seen["pids"].add(pid)
                seen["pinned"].add(inputs.is_pinned())
                yield inputs, labels

    return _train(network, two_epochs()) | {name: sorted(each) for name, each in seen.items()}


def round_trip(numbers):
    """Copies are real on the simulator, so these come back."""
    return torch.tensor(numbers).cuda().clone().tolist()


def wait_across_streams(sleep_ms):
    """The milliseconds until a stream that waits for another's kernel reaches its own event."""
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with first:
        start.record()
        torch.cuda._sleep(sleep_ms * 1_000_000)
    second.wait_stream(first)
    end.record(second)
    end.synchronize()
    return start.elapsed_time(end)


def launch_until_interrupted():
    """No wait for the card, so only a held launch can keep Python from seeing the interrupt."""
    try:
        while True:
            torch.cuda._sleep(50_000_000)
            time.sleep(0.06)
    except KeyboardInterrupt:
        return "interrupted"


def profile():
    with torch.profiler.profile() as profiler:
        train(steps=1)
    return sorted({event.name for event in profiler.events()})


def _training_step():
    """Large products, so that the card is what limits it."""
    model = nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs = torch.randn(2048, 2048, device="cuda")

    def step():
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def _graph_step():
    step, graph, side = _training_step(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with side:
        step()
    with torch.cuda.graph(graph, stream=side):
        step()
    held.append(step)
    return graph.replay


def _streams_step():
    streams = [torch.cuda.Stream() for _ in range(4)]
    matrix = torch.randn(2048, 2048, device="cuda")

    def step():
        for stream in streams * 2:
            with stream:
                matrix @ matrix

    return step


def prepare(work):
    global _step
    _step = {"training": _training_step, "graph": _graph_step, "streams": _streams_step}[work]()


def repeat(seconds):
    """Repeats what was prepared, and waits for it now and then as a loop that prints does."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(4):
            _step()
        torch.cuda.synchronize()
