"""The OpenGL libraries that MiniWorld needs. `make setup` runs this file before anything else is installed."""

import ctypes
import os
import shutil
import subprocess
import sys

_LIBRARIES = ("libEGL.so.1", "libEGL_mesa.so.0", "libGL.so.1", "libGLU.so.1", "libfreetype.so.6")
_COMMANDS = {
    "apt-get": (
        "apt-get update -qq",
        "apt-get install -y libegl1 libgl1 libglu1-mesa libfreetype6 libegl-mesa0 libgl1-mesa-dri",
    ),
    "dnf": ("dnf install -y mesa-libEGL mesa-libGL mesa-libGLU freetype mesa-dri-drivers",),
    "pacman": ("pacman -S --needed --noconfirm mesa glu freetype2",),
}


def _commands() -> tuple[str, ...]:
    return next((lines for tool, lines in _COMMANDS.items() if shutil.which(tool)), _COMMANDS["apt-get"])


def install_command() -> str:
    sudo = "" if sys.platform == "linux" and os.geteuid() == 0 else "sudo "
    return " && ".join(sudo + line for line in _commands())


def missing() -> list[str]:
    """Other systems bring their own OpenGL."""

    def loads(name: str) -> bool:
        try:
            ctypes.CDLL(name)
        except OSError:
            return False
        return True

    return [name for name in _LIBRARIES if not loads(name)] if sys.platform == "linux" else []


def main(required: bool) -> int:
    """Install what is missing, if that needs no password. Otherwise say how."""
    if not missing():
        return 0
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    for command in ([*as_root, *line.split()] for line in _commands()):
        if not shutil.which(command[0]) or subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
            break
    if absent := missing():
        print(f"MiniWorld tasks need {', '.join(absent)}. Install them with:\n    {install_command()}")
    return int(required and bool(absent))


if __name__ == "__main__":
    sys.exit(main(required="--require" in sys.argv))
