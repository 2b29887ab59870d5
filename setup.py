"""The build. Metadata is in setup.cfg.

Every install, editable ones too, has the native files and the prebuilt Lab extension inside the
package. A source distribution carries the built extension, so installing one needs no Node.
"""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build
from setuptools.command.sdist import sdist
from setuptools.errors import ExecError, PlatformError

ROOT = Path(__file__).resolve().parent
JUPYTER = Path("fracspawner/server/jupyter")
LABEXTENSION = Path("labextensions/jupyterlab-fracspawner")
SERVER_CONFIG = Path("jupyter-config/fracspawner.json")
LOWEST_NODE = (20, 19)


def program(name, purpose):
    if path := shutil.which(name):
        return path
    raise PlatformError(f"fracspawner needs `{name}` on PATH to build {purpose}. Install it first.")


def run(*command, cwd=ROOT):
    if subprocess.run(command, cwd=cwd).returncode:
        raise ExecError(f"`{' '.join(command)}` failed. Its output is above.")


def find_make():
    program(os.environ.get("CC", "cc").split()[0], "its slice library")
    return program(os.environ.get("MAKE", "make"), "its slice library")


def find_npm():
    node = program("node", "its JupyterLab extension")
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(int(part) for part in version.lstrip("v").split(".")[:2]) < LOWEST_NODE:
        raise PlatformError(
            "fracspawner needs Node {}.{} or newer to build its JupyterLab extension, "
            "and found {}.".format(*LOWEST_NODE, version)
        )
    return program("npm", "its JupyterLab extension")


def build_labextension():
    """Build into the source tree, where an editable install and `npm run build` also have it."""
    if (ROOT / "PKG-INFO").exists() and (ROOT / JUPYTER / LABEXTENSION / "package.json").exists():
        return
    npm, source = find_npm(), ROOT / "labextension"
    installed, wanted = source / "node_modules/.package-lock.json", source / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
        run(npm, "ci", "--ignore-scripts", cwd=source)
    run(npm, "run", "build", cwd=source)


class BuildAssets(Command):
    description = "build the native files and the JupyterLab extension"
    user_options = []

    def initialize_options(self):
        self.build_lib = None
        self.editable_mode = False

    def finalize_options(self):
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self):
        target = ROOT if self.editable_mode else Path(self.build_lib).resolve()
        make = find_make()
        build_labextension()
        run(make, "-C", "native", f"OUT={target / 'fracspawner/_native'}")
        if not self.editable_mode:
            shutil.rmtree(target / JUPYTER, ignore_errors=True)
            shutil.copytree(ROOT / JUPYTER / LABEXTENSION, target / JUPYTER / LABEXTENSION)
        self.share_labextension()
        config_dir = target / JUPYTER / "jupyter_server_config.d"
        config_dir.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / SERVER_CONFIG, config_dir)

    def share_labextension(self):
        """Install it where Jupyter looks. Its files' names change with every build."""
        for path in sorted((JUPYTER / LABEXTENSION).rglob("*")):
            if path.is_file():
                folder = "share/jupyter" / path.parent.relative_to(JUPYTER)
                self.distribution.data_files.append((str(folder), [str(path)]))


class Build(build):
    sub_commands = [*build.sub_commands, ("build_assets", None)]


class SourceDistribution(sdist):
    def run(self):
        build_labextension()
        super().run()


class Wheel(bdist_wheel):
    def get_tag(self):
        # The native files use no Python symbols, so one wheel serves every Python.
        return "py3", "none", super().get_tag()[2]


class NativeDistribution(Distribution):
    def has_ext_modules(self):
        return True

    def has_data(self):
        # An editable install asks by this name, and would leave the server's config out.
        return self.has_data_files()


setup(
    distclass=NativeDistribution,
    cmdclass={
        "bdist_wheel": Wheel,
        "build": Build,
        "build_assets": BuildAssets,
        "sdist": SourceDistribution,
    },
)
