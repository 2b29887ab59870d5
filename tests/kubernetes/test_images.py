"""The cluster's layers are filled and packed side by side."""

from tests.kubernetes.cluster import tools
from tests.support import needs


def test_filling_one_layer_changes_no_file_of_another(tmp_path):
    needs.program("micromamba")

    def changed_at():
        files = (tmp_path / "first/share/zoneinfo").rglob("*")
        return {file: file.stat().st_ctime_ns for file in files}

    tools.conda_create(tmp_path / "first", "tzdata")
    before = changed_at()
    tools.conda_create(tmp_path / "second", "tzdata")
    assert before
    assert changed_at() == before
