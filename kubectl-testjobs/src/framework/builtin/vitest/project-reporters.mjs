// Creates the reporters of the project's configuration, which any `--reporter` flag replaces.

/**
 * @param {any} vitest
 * @param {string} id
 */
const load = (vitest, id) => (vitest.import ? vitest.import(id) : vitest.runner.executeId(id));

/** @param {any} vitest */
async function configuredReporters(vitest) {
  const { test, configFile, mode } = (vitest.vite ?? vitest.server).config;
  if (test !== vitest.config) return test?.reporters;
  // Vitest 5 has overwritten Vite's copy of the setting too, so the file is read again.
  const exported = configFile && (await load(vitest, configFile)).default;
  return (await (typeof exported === "function" ? exported({ command: "serve", mode }) : exported))?.test?.reporters;
}

/**
 * @param {any} vitest
 * @returns {Promise<any[]>}
 */
export async function projectReporters(vitest) {
  const configured = [(await configuredReporters(vitest)) ?? []].flat();
  // Vitest 4.1 moved its own reporters.
  const builtIn = (await load(vitest, "vitest/node")).ReportersMap ?? (await load(vitest, "vitest/reporters")).ReportersMap;
  /** @param {any} entry A name, a name with options, or a reporter. */
  async function create(entry) {
    const [name, options = {}] = [entry].flat();
    if (typeof name !== "string") return name;
    const Reporter = builtIn[name] ?? (await load(vitest, name === "html" ? "@vitest/ui/reporter" : name)).default;
    return new Reporter(options);
  }
  return Promise.all((configured.length ? configured : ["default"]).map(create));
}
