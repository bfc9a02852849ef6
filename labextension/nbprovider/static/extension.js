// Sends the page with each request to run a %%llm cell, and highlights prompts as prose.
// nbprovider/notebook/page/sent.py reads what is sent. JupyterLab loads this file as it is.

/** @typedef {import("@jupyterlab/cells").ICellModel} Cell */
/** @typedef {import("@jupyterlab/cells").ICodeCellModel} CodeCell */
/** @typedef {import("@jupyterlab/notebook").NotebookPanel} Panel */
/** @typedef {import("@jupyterlab/rendermime").IOutputModel} Output */
/** @typedef {import("@jupyterlab/services").Kernel.IKernelConnection} Kernel */
/** @typedef {Record<string, any>} Json */

(() => {
  const NAME = "nbprovider";
  // Of the page's format. The kernel may have another release of nbprovider.
  const VERSION = 1;

  const USES_MAGIC = /%llm\b|_magic\(\s*["']llm["']/;
  // A command such as `%llm reset` also concerns the turns below it.
  const USES_COMMAND = /(^|[^%])%llm\b|line_magic\(\s*["']llm["']/;
  const IS_PROMPT = /^(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*%%llm(?:\s|$)/;
  const PROSE = "text/x-markdown";

  const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
  // Both are over what the kernel passes on, so that it is the kernel that cuts, and says so.
  const LONGEST_TEXT = 100_000;
  const MOST_IMAGES = 12;
  // Jupyter Server drops the connection at a message of 10 MiB, and the cell would never run.
  const MOST_BYTES = 8 * 2 ** 20;

  /**
   * @param {Cell} cell
   * @returns {cell is CodeCell}
   */
  const isCode = (cell) => cell.type === "code";

  /** @param {Cell} cell */
  function outputsOf(cell) {
    return isCode(cell) ? Array.from({ length: cell.outputs.length }, (_, n) => cell.outputs.get(n)) : [];
  }

  /** @param {Output} output */
  const isOurs = (output) => output.metadata?.[NAME] !== undefined;

  /**
   * An output that may be part of an answer. The HTML of an untrusted one goes too, since someone
   * else wrote its plain text, which nobody sees.
   * @param {Output} output
   */
  function answerJson(output) {
    const html = output.trusted ? undefined : output.data["text/html"];
    return {
      output_type: output.type,
      data: { "text/plain": output.data["text/plain"], "text/html": html },
      metadata: { [NAME]: output.metadata?.[NAME] },
    };
  }

  /** @param {unknown} value */
  function shortened(value) {
    const text = Array.isArray(value) ? value.join("") : value;
    if (typeof text !== "string" || text.length <= LONGEST_TEXT) return text;
    const half = LONGEST_TEXT / 2;
    return { start: text.slice(0, half), omitted: text.length - LONGEST_TEXT, end: text.slice(-half) };
  }

  /**
   * Any output, for `--above`.
   * @param {Output} output
   * @param {Set<Output>} withImage
   */
  function outputJson(output, withImage) {
    if (isOurs(output)) return answerJson(output);
    /** @type {Json} */
    const { output_type, text, ename, evalue, data = {} } = output.toJSON();
    /** @type {Json} */
    const kept = {
      "text/plain": shortened(data["text/plain"]),
      "text/markdown": shortened(data["text/markdown"]),
    };
    for (const type of IMAGE_TYPES.filter((type) => type in data)) {
      kept[type] = withImage.has(output) ? data[type] : "";
    }
    return { output_type, text: shortened(text), ename, evalue, data: kept };
  }

  /**
   * The cells that hold a turn, or will once the kernel has run them.
   * @param {Cell[]} cells
   * @param {Map<string, string>} pending
   */
  function turnCells(cells, pending) {
    return cells.filter(isCode).flatMap(
      /** @returns {Json[]} */
      (cell) => {
        if (pending.has(cell.id)) return [{ id: cell.id, pending: pending.get(cell.id) }];
        const source = cell.sharedModel.getSource();
        const outputs = outputsOf(cell);
        if (!USES_MAGIC.test(source) && !outputs.some(isOurs)) return [];
        const drawn = outputs.filter((output) => isOurs(output) || "text/html" in output.data);
        return [{ id: cell.id, cell_type: cell.type, source, outputs: drawn.map(answerJson) }];
      },
    );
  }

  /**
   * @param {Cell[]} cells
   * @param {Map<string, string>} pending
   */
  function wholeCells(cells, pending) {
    const images = cells
      .flatMap(outputsOf)
      .filter((output) => IMAGE_TYPES.some((type) => type in output.data));
    const withImage = new Set(images.slice(-MOST_IMAGES));
    return cells.map((cell) => ({
      id: cell.id,
      cell_type: cell.type,
      source: cell.sharedModel.getSource(),
      outputs: outputsOf(cell).map((output) => outputJson(output, withImage)),
      pending: pending.get(cell.id),
    }));
  }

  /**
   * @param {Cell[]} cells
   * @param {number} position
   * @param {string} code
   * @param {Map<string, string>} pending
   */
  function pageJson(cells, position, code, pending) {
    const describe = code.includes("--above") ? wholeCells : turnCells;
    const page = {
      above: describe(cells.slice(0, position), pending),
      below: USES_COMMAND.test(code) ? turnCells(cells.slice(position + 1), pending) : [],
    };
    const json = JSON.stringify(page);
    // A character takes three bytes at most.
    const fits = json.length < MOST_BYTES / 3 || new Blob([json]).size < MOST_BYTES;
    return fits ? page : { is_too_large: true };
  }

  /** @type {WeakSet<Kernel>} */
  const wrapped = new WeakSet();

  /** @param {Panel["context"]} context */
  function sendPageWithRequests(context) {
    const kernel = context.sessionContext.session?.kernel;
    // Two views of one notebook share a connection.
    if (!kernel || wrapped.has(kernel)) return;
    wrapped.add(kernel);
    /**
     * Run All queues every cell before any has run, so only the kernel will know these cells' outputs.
     * By the cell's id, that of its request.
     * @type {Map<string, string>}
     */
    const pending = new Map();
    const requestExecute = kernel.requestExecute.bind(kernel);

    /** @type {(id: string, code: string) => Json} */
    function pageFor(id, code) {
      if (!USES_MAGIC.test(code)) return {};
      try {
        const cells = [...context.model.cells];
        const position = cells.findIndex((cell) => cell.id === id);
        if (position < 0) return {};
        // A cell's own metadata travels in the same place, but cannot know the connection's id.
        const header = { version: VERSION, client: kernel?.clientId };
        return { [NAME]: { ...header, ...pageJson(cells, position, code, pending) } };
      } catch (error) {
        // The cell must run all the same. The kernel then turns to the saved file, and says so.
        console.error("nbprovider could not read the page", error);
        return {};
      }
    }

    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      const id = metadata?.cellId;
      if (typeof id !== "string") return requestExecute(content, disposeOnDone, metadata);
      const future = requestExecute(content, disposeOnDone, { ...metadata, ...pageFor(id, content.code) });
      const requestId = future.msg.header.msg_id;
      const settle = () => pending.get(id) === requestId && pending.delete(id);
      pending.set(id, requestId);
      future.done.then(settle, settle);
      return future;
    };
  }

  /** @param {Panel} panel */
  function highlightPrompts({ content }) {
    /** @type {WeakSet<Cell>} */
    const watched = new WeakSet();

    /** @param {Cell} cell */
    function highlight(cell) {
      if (IS_PROMPT.test(cell.sharedModel.getSource())) cell.mimeType = PROSE;
      else if (cell.mimeType === PROSE) cell.mimeType = content.codeMimetype;
    }

    /** @param {Cell} cell */
    function watch(cell) {
      if (!isCode(cell) || watched.has(cell)) return;
      watched.add(cell);
      cell.sharedModel.changed.connect((_, change) => change.sourceChange && highlight(cell), content);
      // The notebook resets the type when it learns the kernel's language.
      cell.mimeTypeChanged.connect(() => queueMicrotask(() => cell.isDisposed || highlight(cell)), content);
      highlight(cell);
    }

    for (const cell of content.model?.cells ?? []) watch(cell);
    content.model?.cells.changed.connect((_, change) => change.newValues.forEach(watch), content);
  }

  /** @param {Panel} panel */
  function attach(panel) {
    const { context } = panel;
    sendPageWithRequests(context);
    context.sessionContext.kernelChanged.connect(() => sendPageWithRequests(context), panel);
    highlightPrompts(panel);
  }

  /**
   * @param {typeof import("@jupyterlab/notebook")} notebooks
   * @returns {import("@jupyterlab/application").JupyterFrontEndPlugin<void>}
   */
  function plugin(notebooks) {
    return {
      id: `${NAME}:page`,
      description: "Tells a %%llm cell what stands above it, and highlights its prompt as prose.",
      autoStart: true,
      requires: [notebooks.INotebookTracker],
      /** @param {import("@jupyterlab/notebook").INotebookTracker} tracker */
      activate(_, tracker) {
        tracker.forEach(attach);
        tracker.widgetAdded.connect((_, panel) => attach(panel));
      },
    };
  }

  // What a bundler would write for module federation: `init` is given JupyterLab's own modules.
  /** @type {Record<string, Record<string, {get(): Promise<() => any>}>>} */
  let shared;
  const host = /** @type {Json} */ (window);
  host._JUPYTERLAB ??= {};
  host._JUPYTERLAB[NAME] = {
    /** @param {typeof shared} scope */
    init(scope) {
      shared = scope;
    },
    async get() {
      const [notebooks] = Object.values(shared["@jupyterlab/notebook"]);
      const module = { __esModule: true, default: plugin((await notebooks.get())()) };
      return () => module;
    },
  };
})();
