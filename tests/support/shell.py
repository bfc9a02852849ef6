"""IPython in the test's own process, which is far quicker than a kernel."""

import contextlib

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@contextlib.contextmanager
def loaded_shell(*, as_kernel):
    """`as_kernel`: answers are drawn as HTML, which is printed, and turns are stored."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    shell.run_line_magic("load_ext", "nbprovider")
    if as_kernel:
        shell.kernel = object()
        shell.display_pub.publish = lambda data, *_, **__: print(*data.values())
    try:
        yield shell
    finally:
        shell.run_line_magic("unload_ext", "nbprovider")
        InteractiveShell.clear_instance()
