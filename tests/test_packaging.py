"""What the source needs of an installation and of a platform. scripts/soak makes real installations."""

import ast
import importlib.metadata
import itertools
import subprocess
import sys
import tomllib

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SOURCES = sorted((ROOT / "nbprovider").rglob("*.py"))
# By the start of a path: the extra without which nothing imports it.
EXTRAS = {
    "providers/embedded/": "embedded",
    "tools/mcp_": "mcp",
    "runtime/connections": "socks",
}
EXTRAS |= dict.fromkeys(
    ("context/documents", "context/hidden", "context/workbooks", "context/images"), "documents"
)
# Imported inside a function, for a value that the user made with it or after a check that it is there.
USERS_OWN = {"dask", "numpy", "pandas", "polars"}
POSIX_MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
POSIX_NAMES = {"fork", "getuid", "killpg", "setsid", "fchmod", "O_NOFOLLOW", "O_NONBLOCK", "AF_UNIX"}
POSIX_NAMES |= {"SIGKILL", "SIGALRM", "SIGHUP", "add_signal_handler", "sched_getaffinity", "sysconf"}


def nodes_of(file):
    return ast.walk(ast.parse(file.read_bytes()))


def imports_of(file):
    """Each top-level name, and whether importing the file imports it."""
    for node in nodes_of(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            yield from ((name.partition(".")[0], node.col_offset == 0) for name in names)


def names_of(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def test_every_imported_package_is_declared():
    distributions, undeclared = importlib.metadata.packages_distributions(), set()
    for file in SOURCES:
        path = file.relative_to(ROOT / "nbprovider").as_posix()
        declared = names_of(PROJECT["dependencies"])
        for start, extra in EXTRAS.items():
            declared |= names_of(PROJECT["optional-dependencies"][extra] * path.startswith(start))
        for name, at_once in imports_of(file):
            providers = set(map(canonicalize_name, distributions.get(name, [name])))
            allowed = declared if at_once else declared | USERS_OWN
            if name not in (*sys.stdlib_module_names, "nbprovider") and not providers & allowed:
                undeclared.add((name, path))
    assert undeclared == set()


def test_the_pinned_versions_meet_the_declared_bounds():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for line in (*PROJECT["dependencies"], *itertools.chain(*PROJECT["optional-dependencies"].values())):
        wanted = Requirement(line)
        versions = [next(iter(p.specifier)).version for p in pins if p.name == canonicalize_name(wanted.name)]
        assert wanted.name == "nbprovider" or (versions and all(v in wanted.specifier for v in versions)), (
            line
        )


def test_no_file_imports_one_that_leads_back_to_it():
    """Imports inside functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph("nbprovider", cache_dir=None)
    circles = [
        " -> ".join((module, *way_back))
        for module in sorted(graph.modules)
        for imported in graph.find_modules_directly_imported_by(module)
        if (way_back := graph.find_shortest_chain(imported, module))
    ]
    assert circles == []


def reached_on_windows(node):
    """The nodes, without those that `if sys.platform == "win32"` keeps from Windows."""
    yield node
    for child in ast.iter_child_nodes(node):
        is_check = isinstance(child, ast.If) and ast.unparse(child.test) == "sys.platform == 'win32'"
        for reached in child.body if is_check else [child]:
            yield from reached_on_windows(reached)
        if is_check and isinstance(child.body[-1], ast.Return):
            return


def test_nothing_is_posix_only():
    for file in SOURCES:
        nodes = list(reached_on_windows(ast.parse(file.read_bytes())))
        imported = {node.name for node in nodes if isinstance(node, ast.alias)}
        imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        assert not POSIX_MODULES & imported, file
        assert not POSIX_NAMES & {node.attr for node in nodes if isinstance(node, ast.Attribute)}, file


def test_no_file_is_opened_in_the_platforms_own_encoding():
    check = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--no-cache",
        "--preview",
        "--select=PLW1514",
        "nbprovider",
    ]
    done = subprocess.run(check, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
