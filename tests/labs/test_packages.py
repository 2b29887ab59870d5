"""What a student installs with pip in a pod goes to their home, which every seat mounts."""

import subprocess
import venv
import zipfile

from fracspawner.container import entry


def test_pip_installs_in_the_home_even_if_the_image_is_writable(tmp_path):
    image, home, wheel = tmp_path / "image", tmp_path / "home", tmp_path / "mine-1-py3-none-any.whl"
    venv.create(image, system_site_packages=True, with_pip=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("mine.py", "")
        archive.writestr(
            "mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1"
        )
        archive.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("mine-1.dist-info/RECORD", "")

    def python(*arguments):
        command, env = [image / "bin" / "python", *arguments], {"HOME": home, "PATH": "/usr/bin"}
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    python("-c", f"import runpy; runpy.run_path({entry.__file__!r})['install_packages_in_home']()")
    python("-m", "pip", "install", "--no-index", wheel)
    assert python("-c", "import mine; print(mine.__file__)").startswith(str(home))
