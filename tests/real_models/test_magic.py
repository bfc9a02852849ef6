import subprocess
import sys

from tests.support.kernel import Kernel

CELL = "%%llm {} --temperature 0 --max-tokens 60 -o answer\nWrite a long story about a river."


def test_the_embedded_model_streams_in_a_kernel(smol_model):
    with Kernel() as kernel:
        kernel.run("%load_ext nbprovider")
        run = kernel.run(CELL.format(smol_model))
        answer = kernel.run("print(answer)").text
    assert run.status == "ok", run.error
    start, end = " ".join(answer.split()[:2]), " ".join(answer.split()[-4:])
    shown = [" ".join(m["content"].get("data", {}).get("text/plain", "").split()) for m in run.messages]
    assert any(start in text and end not in text for text in shown), shown
    assert end in " ".join(run.text.split())
    assert smol_model in run.text


def test_the_embedded_model_streams_in_a_terminal(smol_model):
    command = [sys.executable, "-m", "IPython", "--ext=nbprovider", "-c", CELL.format(smol_model)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as ipython:
        reads = list(iter(ipython.stdout.read1, b""))
    text = b"".join(reads).decode()
    assert ipython.returncode == 0, text
    assert len(reads) > 5
    assert len(text.split()) > 30
    assert smol_model in text.splitlines()[-1]
