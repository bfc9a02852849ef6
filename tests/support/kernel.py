"""A real IPython kernel, driven as a notebook drives it."""

import contextlib
import json
import os
import queue
import sys
import time
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

TIMEOUT = 60


@dataclass
class Run:
    """One execution. `outputs` are as a notebook would save them, with display updates applied."""

    status: str = "running"
    # `Name: message` and the traceback as shown, or blank.
    error: str = ""
    outputs: list = field(default_factory=list)
    # Every iopub message, in order.
    messages: list = field(default_factory=list, repr=False)
    # What `input()` and `getpass()` asked.
    prompts: list = field(default_factory=list)
    # The reply's payloads, such as `set_next_input`.
    payload: list = field(default_factory=list)

    @property
    def texts(self):
        """The plain text of each output but errors."""
        shown = [output for output in self.outputs if output["output_type"] != "error"]
        return [output.get("text") or output.get("data", {}).get("text/plain", "") for output in shown]

    @property
    def text(self):
        return "".join(self.texts)

    @property
    def html(self):
        return "".join(output.get("data", {}).get("text/html", "") for output in self.outputs)

    @property
    def bytes_sent(self):
        return sum(len(json.dumps(m["content"], ensure_ascii=False).encode()) for m in self.messages)


class _Manager(KernelManager):
    """Starts this interpreter, whichever kernels are installed."""

    @property
    def kernel_spec(self):
        return KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])


class Kernel:
    """`env` is laid over this process's environment; a value of None removes a variable."""

    def __init__(self, env=None, cwd=None):
        self._env = {name: str(v) for name, v in {**os.environ, **(env or {})}.items() if v is not None}
        self._cwd = cwd and str(cwd)
        self._displays = {}

    def __enter__(self):
        self.manager = _Manager()
        self.manager.start_kernel(env=self._env, cwd=self._cwd)
        self.client = self.manager.client()
        self.client.start_channels()
        try:
            self.client.wait_for_ready(TIMEOUT)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def run(self, code, cell_id=None, deleted=(), stdin=None, timeout=TIMEOUT, metadata=None):
        self.start(code, cell_id, deleted, stdin, metadata)
        return self.finish(timeout)

    def start(self, code, cell_id=None, deleted=(), stdin=None, metadata=None):
        """With no `stdin`, the kernel is told that nobody can answer, as under nbclient."""
        content = {"code": code, "silent": False, "store_history": True, "user_expressions": {}}
        content |= {"allow_stdin": stdin is not None, "stop_on_error": False}
        metadata = {"deletedCells": list(deleted), **(metadata or {})} | (
            {"cellId": cell_id} if cell_id else {}
        )
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self._request_id, self._answers = request["header"]["msg_id"], list(stdin or ())
        self._idle = self._clear_pending = False
        self.current = Run()
        self.client.shell_channel.send(request)
        return self.current

    def wait_for(self, text, timeout=TIMEOUT):
        """Until the running cell's text, HTML or input prompts hold `text`."""
        run = self.current
        self._pump(lambda: self._idle or text in run.text + run.html + "".join(run.prompts), timeout)
        assert text in run.text + run.html + "".join(run.prompts), f"The cell ended without {text!r}: {run}"
        return run

    def interrupt(self):
        self.manager.interrupt_kernel()

    def finish(self, timeout=TIMEOUT):
        self._pump(lambda: self._idle, timeout)
        reply = self._reply_to(self._request_id)
        self.current.status, self.current.payload = reply["status"], reply.get("payload", [])
        if reply["status"] == "error":
            self.current.error = "\n".join([f"{reply['ename']}: {reply['evalue']}", *reply["traceback"]])
        return self.current

    def complete(self, code):
        """What Tab offers at the end of `code`."""
        return self._reply_to(self.client.complete(code))["matches"]

    def _reply_to(self, request_id):
        while True:
            reply = self.client.get_shell_msg(timeout=TIMEOUT)
            if reply["parent_header"].get("msg_id") == request_id:
                return reply["content"]

    def _pump(self, done, timeout):
        deadline = time.monotonic() + timeout
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(f"The cell is still running: {self.current}")
            try:
                self._apply(self.client.get_iopub_msg(timeout=0.02))
            except queue.Empty:
                self._answer_prompt()

    def _answer_prompt(self):
        """A prompt beyond the given answers is left waiting."""
        with contextlib.suppress(queue.Empty):
            self.current.prompts.append(self.client.get_stdin_msg(timeout=0)["content"]["prompt"])
            if self._answers:
                self.client.input(self._answers.pop(0))

    def _apply(self, message):
        kind, content, outputs = message["msg_type"], message["content"], self.current.outputs
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "update_display_data":
            for output in self._displays.get(display_id, ()):
                output.update(data=content["data"], metadata=content["metadata"])
        if message["parent_header"].get("msg_id") != self._request_id:
            return
        self.current.messages.append(message)
        if kind == "status":
            self._idle = content["execution_state"] == "idle"
        elif kind == "clear_output":
            self._clear_pending = content["wait"]
            if not content["wait"]:
                outputs.clear()
        elif kind in ("stream", "display_data", "execute_result", "error"):
            if self._clear_pending:
                outputs.clear()
                self._clear_pending = False
            if kind == "stream" and outputs and outputs[-1].get("name") == content["name"]:
                outputs[-1]["text"] += content["text"]
                return
            outputs.append({"output_type": kind} | {k: v for k, v in content.items() if k != "transient"})
            if display_id:
                self._displays.setdefault(display_id, []).append(outputs[-1])
