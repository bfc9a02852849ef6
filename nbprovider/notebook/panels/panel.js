// What ipywidgets cannot do from the kernel. It runs once in a page, for all of its panels.
(secretShape, advice) => {
  if ("nbprovider" in document.documentElement.dataset) return;

  // On the window and capturing, so that it comes before the widget and the notebook.
  const on = (type, selector, handle) =>
    window.addEventListener(
      type,
      (event) => event.target.matches?.(selector) && handle(event.target, event),
      { capture: true },
    );

  // A notebook can save widget state at any time, so a secret must never rest in it. The widget hears
  // of the text only here, and is told "" in the same task, which no save can come between.
  const SECRET = ".nbp input[type=password]";
  const send = (field) => {
    if (!field.value) return;
    for (const text of [field.value, ""]) {
      field.value = text;
      field.dispatchEvent(new CustomEvent("change", { bubbles: true, detail: "send" }));
    }
    // The kernel answers with a new field. A second text in this one would be overwritten by its "".
    field.readOnly = true;
    field.placeholder = "Waiting for the kernel…";
  };
  for (const type of ["input", "change"]) {
    on(type, SECRET, (_, event) => event.detail === "send" || event.stopPropagation());
  }
  on("keydown", SECRET, (field, event) => event.key === "Enter" && send(field));
  on("focusout", ".nbp-eager input:not(:autofill)", send);
  on("click", ".nbp-send", (button) => send(button.previousElementSibling.querySelector("input")));

  on("beforeinput", ".nbp input[type=text]", (field, event) => {
    const { value, selectionStart, selectionEnd } = field;
    const result = value.slice(0, selectionStart) + event.data + value.slice(selectionEnd);
    const isKey = event.data && [event.data, result].some((text) => secretShape.test(text));
    field.setCustomValidity(isKey ? `That looks like a key. ${advice}` : "");
    if (!field.reportValidity()) event.preventDefault();
  });

  // A notebook would take plain keys as commands: `x` cuts the cell. Saving, running and Escape stay its own.
  on("keydown", ".nbp *", (_, event) => {
    const leaves = event.key === "Escape" || (event.key === "Enter" && event.shiftKey);
    if (!(event.ctrlKey || event.metaKey || leaves)) event.stopPropagation();
  });

  // The list of providers is one stop for Tab, and the arrow keys move within it.
  on("focusin", ".nbp-side button", (button) => {
    for (const other of button.parentElement.children) other.tabIndex = other === button ? 0 : -1;
  });
  on("keydown", ".nbp-side button", (button, event) => {
    const next = { ArrowDown: button.nextElementSibling, ArrowUp: button.previousElementSibling }[event.key];
    if (next !== undefined) event.preventDefault();
    next?.focus();
  });

  // When the control that has the focus goes away, the nearest one takes it, and not the top of the page.
  let around = [];
  const shown = (element) => element.offsetParent && !element.disabled;
  const refocus = () => {
    if (!around.length || shown(around[0]) || ![around[0], document.body].includes(document.activeElement)) return;
    const nearby = around.flatMap((box) => [...box.querySelectorAll("a, button, input, select")]);
    nearby.find(shown)?.focus({ preventScroll: true });
  };
  // Not at once: what replaces the control is drawn a moment after it goes.
  const watcher = new MutationObserver(() => setTimeout(refocus));
  on("pointerdown", ":not(.nbp *)", () => watcher.disconnect());
  on("focusin", "*", (control, event) => {
    watcher.disconnect();
    around = event.composedPath().filter((element) => element.matches?.(".nbp *"));
    const changes = { subtree: true, childList: true, attributes: true };
    if (around.length) watcher.observe(control.closest(".nbp"), changes);
  });

  // The fields for secrets are hidden until this is set.
  document.documentElement.dataset.nbprovider = "";
}
