"""A Python that has both fracspawner and a framework, made without installing either again."""

import sysconfig
import venv
from pathlib import Path


def python_with_both(framework, folder):
    """Where both have a package, the framework's wins, as after `make pytorch`."""
    venv.create(folder, symlinks=True)
    ours = sysconfig.get_path("purelib")
    theirs = sysconfig.get_path("purelib", vars={"base": framework.python.parents[1]})
    both = sysconfig.get_path("purelib", vars={"base": folder})
    Path(both, "both.pth").write_text(f"{theirs}\nimport site; site.addsitedir({ours!r})\n")
    for name in ("etc", "share"):  # Jupyter's extensions and their settings.
        (folder / name).symlink_to(Path(sysconfig.get_path("data"), name))
    return folder / "bin/python"
