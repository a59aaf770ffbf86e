// Runs the package under Pyodide, away from the page's own thread.

import createPyodideModule from "./runtime/pyodide.asm.js";
import { loadPyodide } from "./runtime/pyodide.js";
import { instance } from "./runtime/viz.js";

const runtime = new URL("runtime/", import.meta.url).href;

async function get(name) {
  const response = await fetch(runtime + name);
  if (!response.ok) throw new Error(`runtime/${name} is missing from this site`);
  return response;
}

async function packages() {
  const names = await (await get("packages.json")).json();
  return Promise.all(names.map(async (name) => (await get(name)).arrayBuffer()));
}

async function start() {
  const options = { indexURL: runtime, packageBaseUrl: runtime, createPyodideModule };
  const [python, viz, archives] = await Promise.all([loadPyodide(options), instance(), packages()]);
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) python.unpackArchive(archive, "zip", { extractDir });
  return python.pyimport("tinygrad_mlp.playground.in_browser").start((dot) => viz.renderString(dot, { format: "svg" }));
}

const started = start();

onmessage = async ({ data }) => {
  try {
    postMessage({ reply: (await started)(data) });
  } catch (error) {
    postMessage({ crash: String(error.message).trim().split("\n").at(-1) });
  }
};
