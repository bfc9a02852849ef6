"""A new virtual environment outside the checkout, and a kernel that runs in it."""

import os
import subprocess
import sys

from jupyter_client.kernelspec import KernelSpec

from tests.support import kernel


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        self.programs = folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.programs / "python"

    def run(self, *command, cwd=None):
        """As if the environment were activated. Gives what was printed."""
        path = os.pathsep.join([str(self.programs), os.environ["PATH"]])
        options = {"cwd": cwd or self.folder, "env": {**os.environ, "PATH": path}}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def serve_kernels(self, monkeypatch):
        spec = KernelSpec(argv=[str(self.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"])
        monkeypatch.setattr(kernel._Manager, "kernel_spec", spec)
