// Finds a framework in the project, as a package manager would, but with no shell.
"use strict";
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

/**
 * What has this name in the working directory or above it, nearest first.
 * @param {string} name
 * @returns {string[]}
 */
function upwards(name, folder = process.cwd()) {
  const here = [path.join(folder, name)].filter((it) => fs.existsSync(it));
  return folder === path.dirname(folder) ? here : [...here, ...upwards(name, path.dirname(folder))];
}

/**
 * @param {string} variable
 * @param {string[]} values
 * @param {string} separator
 */
function prepend(variable, values, separator = path.delimiter) {
  if (values.length) process.env[variable] = [...values, process.env[variable]].filter(Boolean).join(separator);
}

function enterPlugAndPlay() {
  const [runtime] = upwards(".pnp.cjs");
  if (!runtime || process.versions.pnp) return;
  require(runtime).setup();
  const loader = path.join(path.dirname(runtime), ".pnp.loader.mjs");
  const modules = fs.existsSync(loader) ? [`--experimental-loader ${pathToFileURL(loader)}`] : [];
  prepend("NODE_OPTIONS", [`--require ${JSON.stringify(runtime)}`, ...modules], " ");
}

/**
 * The command to start, to which arguments for the framework can be added.
 * @param {string} framework
 * @param {string[]} program
 * @param {string} packageName
 */
exports.resolve = (framework, [first, ...rest], packageName = framework) => {
  prepend("PATH", upwards("node_modules/.bin"));
  if (path.basename(first) === "npm" && !rest.includes("--")) return [first, ...rest, "--"];
  if (first !== framework && first !== "node") return [first, ...rest];
  enterPlugAndPlay();
  prepend("NODE_PATH", upwards("node_modules/.pnpm/node_modules"));
  if (first === "node") return [process.execPath, ...rest];
  try {
    const manifest = createRequire(path.resolve("package.json")).resolve(`${packageName}/package.json`);
    const { bin } = JSON.parse(fs.readFileSync(manifest, "utf8"));
    return [process.execPath, path.join(path.dirname(manifest), bin[first] ?? bin), ...rest];
  } catch {
    // It may be installed globally.
    return [first, ...rest];
  }
};
