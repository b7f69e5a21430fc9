// Finds a framework's program in the project, as a package manager would, but without a shell.
"use strict";
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

/**
 * The existing paths with this name in the working directory and its ancestors, nearest first.
 * @param {string} name
 * @returns {string[]}
 */
function upwards(name, folder = process.cwd()) {
  const here = [path.join(folder, name)].filter((it) => fs.existsSync(it));
  return folder === path.dirname(folder) ? here : [...here, ...upwards(name, path.dirname(folder))];
}

/**
 * @param {NodeJS.ProcessEnv} env
 * @param {string} variable
 * @param {string[]} values
 * @param {string} separator
 */
function prepend(env, variable, values, separator = path.delimiter) {
  if (values.length) env[variable] = [...values, env[variable]].filter(Boolean).join(separator);
}

/** @param {NodeJS.ProcessEnv} env */
function enterPlugAndPlay(env) {
  const [runtime] = upwards(".pnp.cjs");
  if (!runtime || env.NODE_OPTIONS?.includes(".pnp.cjs")) return;
  if (!process.versions.pnp) require(runtime).setup();
  const loader = path.join(path.dirname(runtime), ".pnp.loader.mjs");
  const modules = fs.existsSync(loader) ? [`--experimental-loader ${pathToFileURL(loader)}`] : [];
  prepend(env, "NODE_OPTIONS", [`--require ${JSON.stringify(runtime)}`, ...modules], " ");
}

/**
 * The command that starts the framework, and its environment. The framework's arguments can be appended to the command.
 * @param {string} framework
 * @param {string[]} program
 * @param {string} packageName
 */
exports.resolve = (framework, [first, ...rest], packageName = framework) => {
  const env = { ...process.env };
  prepend(env, "PATH", upwards("node_modules/.bin"));
  prepend(env, "NODE_OPTIONS", [`--require=${__dirname}/preload.cjs`], " ");
  if (path.basename(first) === "npm" && !rest.includes("--")) return { env, command: [first, ...rest, "--"] };
  if (first !== framework && first !== "node") return { env, command: [first, ...rest] };
  enterPlugAndPlay(env);
  prepend(env, "NODE_PATH", upwards("node_modules/.pnpm/node_modules"));
  if (first === "node") return { env, command: [process.execPath, ...rest] };
  try {
    const manifest = createRequire(path.resolve("package.json")).resolve(`${packageName}/package.json`);
    const { bin } = JSON.parse(fs.readFileSync(manifest, "utf8"));
    return { env, command: [process.execPath, path.join(path.dirname(manifest), bin[first] ?? bin), ...rest] };
  } catch {
    // The framework may be installed globally.
    return { env, command: [first, ...rest] };
  }
};
