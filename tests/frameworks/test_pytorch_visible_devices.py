"""PyTorch reads CUDA_VISIBLE_DEVICES itself, and must find the slice's card under any number."""

from fracspawner.simulator import Card
from tests.clients.host import Host
from tests.frameworks.framework import PROGRAMS


def test_pytorch_finds_the_slices_card_under_the_number_of_another(pytorch, tmp_path):
    host = Host(tmp_path, *[Card()] * 4)
    uuid = host.cards[2].uuid
    _, inside = host.slice(1024, card=2)
    with pytorch.start(inside, PROGRAMS / "with_pytorch_choosing_a_card.py") as student:
        counts = dict.fromkeys(["0", "1", "7", "0,1,2,3", "2,3", uuid], 1) | {"": 0, "-1": 0}
        assert student.call("counts_before_first_use", settings=list(counts)) == counts
        expected = {"device": "cuda:0", "count": 1, "uuid": uuid, "total_mib": 1024}
        assert student.call("load_checkpoint", setting="1") == expected
        assert student.call("used_by_nvml_mib", tensor_mib=200) == 200
