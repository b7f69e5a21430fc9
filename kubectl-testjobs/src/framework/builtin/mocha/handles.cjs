// Keeps a file that was only loaded from holding the process open. Such a file may have opened a server or a timer
// that only its own tests close.
"use strict";
const { AsyncLocalStorage, createHook } = require("node:async_hooks");
const { real } = require("./report.cjs");

/** The kinds of resource that last, or that lead to one that lasts. */
const LASTING = /^(Timeout|TCP|UDP|PIPESERVER|PIPECONNECT|PROCESS|GETADDRINFO|WORKER|FSEVENT|STATWATCHER)/;

/** @type {AsyncLocalStorage<string>} */
const currentFile = new AsyncLocalStorage();
/** @type {{file: string, isOwn: boolean, handle: WeakRef<{unref: () => void}>}[]} */
const opened = [];
let hasLasting = false;

/** The innermost frame of the stack that is in the project's own code. */
function caller() {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 30;
  const frames = String(new Error().stack).split("\n").slice(1);
  Error.stackTraceLimit = stackTraceLimit;
  return frames.find((it) => it.includes("/") && !/node:|node_modules/.test(it) && !it.includes(__dirname)) ?? "";
}

const hook = createHook({
  init(_id, type, _trigger, /** @type {any} */ resource) {
    const file = currentFile.getStore();
    if (!file) return;
    hasLasting ||= LASTING.test(type);
    if (resource.unref && type !== "Immediate") opened.push({ file, isOwn: caller().includes(file), handle: new WeakRef(resource) });
  },
});

/**
 * Loads a file, and remembers the handles that come of that.
 * @param {string} file
 * @param {() => Promise<void>} load
 */
exports.track = (file, load) => {
  hook.enable();
  return currentFile.run(file, load);
};

/** Stops tracking if there is nothing to follow, since tracking slows every promise. */
exports.loaded = () => {
  if (hasLasting) return;
  hook.disable();
  currentFile.disable();
};

/**
 * Releases the handles that another process's tests may be the ones to close: those of a file that was only loaded, and
 * those of a module that files share.
 * @param {Set<string>} onlyLoaded The real paths of the test files that have not run.
 */
exports.release = (onlyLoaded) => {
  for (const { file, isOwn, handle } of opened) {
    if (isOwn ? onlyLoaded.has(real(file)) : onlyLoaded.size) handle.deref()?.unref();
  }
};
