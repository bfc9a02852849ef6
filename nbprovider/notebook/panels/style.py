"""The panels' look. Colours and fonts are JupyterLab's own, with defaults for other front ends."""

STYLE = """
.nbp {
  --line: var(--jp-border-color2, rgba(128,128,128,.3));
  --field-line: var(--jp-border-color1, rgba(128,128,128,.5));
  --quiet: var(--jp-ui-font-color2, #777);
  --accent: var(--jp-brand-color1, #1976d2);
  --fill: var(--md-blue-700, #1976d2);
  --wash: rgba(128,128,128,.08);
  --label: 84px;
  display: grid; grid-template-columns: 276px minmax(0, 1fr); max-width: 880px;
  margin: 4px 0; border: 1px solid var(--line); border-radius: 6px; overflow: hidden;
  color: var(--jp-ui-font-color1, inherit); background: var(--jp-layout-color1, transparent);
  font: var(--jp-ui-font-size1, 13px) var(--jp-ui-font-family, system-ui, sans-serif);
}
.nbp .jupyter-widgets { margin: 0; min-width: 0; overflow: visible; }
[data-jp-theme-light=false] .nbp { color-scheme: dark; }
.nbp .nbp-hidden, .nbp .widget-html:has(> .widget-html-content:empty) { display: none !important; }
.nbp .widget-html > .widget-html-content { line-height: 1.5; min-width: 0; overflow-wrap: anywhere; }
.nbp code {
  font: .92em var(--jp-code-font-family, monospace); padding: 1px 4px; border-radius: 3px;
  color: inherit; background: rgba(128,128,128,.15);
}
.nbp a { color: var(--jp-content-link-color, var(--accent)); }
.nbp > * { grid-area: 3 / 1 / auto / -1; }
.nbp .nbp-flow { flex-wrap: wrap; gap: 8px; align-items: center; }
.nbp .nbp-flow > * { flex: 1 1 100%; }
.nbp .nbp-flow > .nbp-grow { flex-basis: 55%; }
.nbp .nbp-flow > :has(+ .nbp-second) { flex-basis: 34%; }
.nbp .nbp-flow > .nbp-second { flex-basis: 52%; margin-left: 8px; }
.nbp .nbp-pane { grid-area: 3 / 2; flex-direction: column; }
.nbp .nbp-problem { grid-row: 1; }
.nbp .nbp-indent { margin-left: calc(var(--label) + 8px); }
.nbp .nbp-dim { color: var(--quiet); }
.nbp .nbp-bar {
  grid-row: 2; padding: 9px 16px; background: var(--wash); border-bottom: 1px solid var(--line);
}
.nbp .nbp-foot { grid-row: 4; padding: 10px 16px; border-top: 1px solid var(--line); }
.nbp .nbp-section { padding: 12px 16px; }
.nbp .nbp-section + .nbp-section { border-top: 1px solid var(--line); }
.nbp .nbp-title { font-size: 1.2em; font-weight: 600; margin-right: 8px; }

.nbp .widget-label { width: var(--label); min-width: var(--label); margin-right: 8px; text-align: left; }
.nbp .widget-text, .nbp .widget-dropdown, .nbp .widget-select { width: auto; }
.nbp .widget-text input, .nbp .widget-dropdown > select, .nbp .widget-select > select {
  border: 1px solid var(--field-line); border-radius: 4px; min-width: 0; font-family: inherit;
}
.nbp .widget-text input:focus, .nbp .widget-dropdown > select:focus { border-color: var(--accent); }
.nbp .widget-dropdown > select { appearance: auto; background-image: none; padding: 0 4px; }
.nbp .widget-select > select { padding: 2px; overflow-y: auto; }
.nbp .widget-select option { padding: 3px 6px; border-radius: 3px; line-height: 1.4; }
.nbp .widget-select option:checked {
  background: linear-gradient(var(--fill), var(--fill)); -webkit-text-fill-color: #fff;
}
.nbp .jupyter-button, .nbp a.nbp-open {
  width: auto; flex: none; padding: 0 12px; line-height: 26px; font-family: inherit;
  border: 1px solid var(--field-line); border-radius: 4px; background: transparent;
}
.nbp .jupyter-button:hover:enabled, .nbp .jupyter-button:focus:enabled { box-shadow: none; outline: none; }
.nbp .jupyter-button:hover:enabled { background: rgba(128,128,128,.15); }
.nbp .jupyter-button:focus-visible:enabled { outline: 2px solid var(--accent); outline-offset: -1px; }
.nbp .jupyter-button.nbp-main, .nbp .jupyter-button.nbp-main:hover:enabled, .nbp a.nbp-open {
  color: #fff; border-color: transparent; background: var(--fill);
}
.nbp a.nbp-open { display: inline-block; text-decoration: none; }
.nbp .nbp-code { font-size: 1.4em; letter-spacing: .08em; margin-left: 12px; user-select: all; }

.nbp .nbp-switch { width: auto; flex: none; }
.nbp .nbp-switch > .widget-label { display: none; }
.nbp .nbp-switch label.widget-label-basic { display: flex; flex-direction: row-reverse; align-items: center; }
.nbp .nbp-switch label > span { width: var(--label); margin-right: 8px; }
.nbp .nbp-switch input[type=checkbox] {
  appearance: none; width: 32px; height: 18px; margin: 0; border-radius: 9px; cursor: pointer;
  background: radial-gradient(circle, #fff 6px, transparent 7px) 0 0 / 18px 18px no-repeat #8888;
  transition: background .12s;
}
.nbp .nbp-switch input[type=checkbox]:checked { background-position: 14px 0; background-color: var(--fill); }
.nbp .nbp-switch input[type=checkbox]:disabled { opacity: .4; cursor: not-allowed; }

.nbp .nbp-side { grid-area: 3 / 1; padding: 6px 0; border-right: 1px solid var(--line); }
.nbp .nbp-side > div { display: flex; flex-direction: column; width: 100%; }
.nbp .nbp-side .jupyter-button {
  height: 27px; margin: 0; padding: 0 128px 0 16px; border: 0; border-radius: 0; text-align: left;
}
.nbp .nbp-side .jupyter-button:last-child { padding-right: 0; color: var(--accent); }
.nbp .nbp-side .jupyter-button.mod-active {
  font-weight: 600; background: rgba(33,150,243,.14); box-shadow: inset 3px 0 var(--accent) !important;
}
.nbp .nbp-chips { grid-area: 3 / 1; padding: 6px 10px; z-index: 1; pointer-events: none; }
.nbp .nbp-chips .nbp-line { display: flex; height: 27px; align-items: center; justify-content: flex-end; }
.nbp .nbp-chip {
  display: inline-block; padding: 0 8px; border-radius: 9px; font-size: .85em; line-height: 18px;
  white-space: nowrap; color: var(--quiet); background: rgba(128,128,128,.12);
}
.nbp .nbp-chip.nbp-good { color: inherit; background: rgba(67,160,71,.28); }
.nbp .nbp-chip.nbp-bad { color: inherit; background: rgba(229,57,53,.25); }
.nbp .nbp-note.nbp-plain { color: var(--quiet); }
.nbp .nbp-note.nbp-bad, .nbp .nbp-reply { padding: 6px 10px; border-radius: 4px; background: var(--wash); }
.nbp .nbp-note.nbp-bad { background: rgba(229,57,53,.1); box-shadow: inset 3px 0 #e53935; }
.nbp .nbp-reply-text { white-space: pre-wrap; max-height: 12em; overflow: auto; }
.nbp .nbp-table > .widget-html-content { max-height: 26em; overflow: auto; }
.nbp table { border-collapse: collapse; }
"""
