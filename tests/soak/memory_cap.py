"""A pytest plugin under which a blow-up in memory is a MemoryError. Linux enforces the cap."""

import resource

CAP_BYTES = 2 * 2**30


def pytest_configure():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


def pytest_terminal_summary(terminalreporter):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    terminalreporter.write_line(f"Peak memory: {peak >> 10} MiB, under a cap of {CAP_BYTES >> 20} MiB")
