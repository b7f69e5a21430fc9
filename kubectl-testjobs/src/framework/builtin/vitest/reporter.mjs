// In a run, makes Vitest wait to be asked for each file, and reports the file's results. In a listing, runs no file.
import { projectReporters } from "./project-reporters.mjs";
import report from "./report.cjs";
import takeOverCoverage from "./vitest-coverage.cjs";

const { NOT_A_TEST, byName, describe, emit, listedFile, real, requestedFiles } = report;

/**
 * @typedef {{state: string, duration?: number, retryCount?: number, note?: string, errors?: unknown[]}} Result
 * @typedef {{name: string, mode: string, filepath?: string, projectName?: string, tasks?: Task[], result?: Result, location?: {line: number}}} Task
 * @typedef {Record<string, string[]>} Files Paths by kind: ordinary tests, and type tests.
 * @typedef {{moduleId: string}} Specification A file in one project.
 * @typedef {{runTests: (specifications: Specification[], invalidated?: string[]) => Promise<void>}} Pool
 * @typedef {{config: Record<string, any>, globTestFiles: (filters?: string[]) => Promise<Files>}} Project
 */

/**
 * @param {Task} task
 * @param {string[]} names The names of the enclosing suites, and then the task's name.
 */
function walk({ mode, tasks, result, location }, names) {
  const name = names.join(" > ");
  const errors = result?.errors?.map(describe).join("\n");
  if (tasks) {
    if (errors) emit({ failure: name ? `${name}: ${errors}` : errors });
    for (const task of tasks) walk(task, [...names, task.name]);
    return;
  }
  // A stray `.only` has kept the other cases from running, so the whole file fails.
  if (errors?.includes("Unexpected .only")) emit({ failure: `${name}: ${errors}` });
  const state = result?.state ?? mode;
  const [ms, line] = [result?.duration, location?.line];
  // A test that was declared as skipped has no result, or a result with only a state.
  const atRunTime = Object.keys(result ?? {}).length > 1;
  if (state === "pass") emit({ case: { name, line, ms, status: result?.retryCount ? "flaky" : "passed" } });
  else if (state === "skip") emit({ case: { name, line, status: "skipped", why: result?.note }, atRunTime });
  else if (state === "todo") emit({ case: { name, line, status: "skipped", why: "todo" } });
  else emit({ case: { name, line, ms, status: "failed", why: errors || "it did not finish" } });
}

/**
 * Replaces the files that a project finds. Vitest would match a path on the command line as a substring.
 * @param {Project} project
 * @param {(files: string[]) => string[]} choose
 * @param {boolean} usesFilters Whether the paths on the command line count.
 */
function chooseFiles(project, choose, usesFilters) {
  const glob = project.globTestFiles.bind(project);
  project.globTestFiles = async (filters) => {
    const kinds = Object.entries(await glob(usesFilters ? filters : []));
    return Object.fromEntries(kinds.map(([kind, files]) => [kind, choose(files)]));
  };
}

export default class Reporter {
  /** @type {any} */
  vitest;
  /** How many of the run's unhandled errors are blamed on a file. */
  blamedErrors = 0;
  ended = false;
  /**
   * The exit code that a plugin or a reporter has set while files ran. Vitest sets its own later.
   * @type {typeof process.exitCode}
   */
  exitCode;

  /** @param {any} vitest */
  async onInit(vitest) {
    this.vitest = vitest;
    const { config, projects } = vitest;
    const { isListing } = report.task();
    if (vitest.coverageProvider) takeOverCoverage(vitest.coverageProvider);
    for (const it of [config, ...projects.map((/** @type {Project} */ project) => project.config)]) {
      Object.assign(it, { bail: 0, includeTaskLocation: true }, isListing ? { passWithNoTests: true } : {});
    }
    report.hideFromTests();
    return isListing ? this.list() : this.prepareRun();
  }

  list() {
    /** @type {string[]} */
    const found = [];
    for (const project of this.vitest.projects) chooseFiles(project, (files) => (found.push(...files), []), true);
    process.on("exit", () => {
      emit({ tests: found.map(listedFile).sort(byName) });
      emit({ end: true });
    });
  }

  async prepareRun() {
    const { vitest } = this;
    const isWanted = report.wantedFiles();
    for (const project of vitest.projects) chooseFiles(project, (files) => files.filter(isWanted), false);
    // Each call of `runTestSpecifications` would be a run of its own to reporters, and to coverage. So the one run's
    // pool gets the files one at a time. Vitest creates that pool when the run begins.
    /** @type {Pool | undefined} */
    let wrapped;
    /** @type {(pool: Pool) => Pool} */
    const wrap = (pool) => ({ ...pool, runTests: (all) => this.serve(pool, all) });
    Object.defineProperty(vitest, "pool", { get: () => wrapped, set: (pool) => (wrapped = pool && wrap(pool)) });

    const others = vitest.reporters.filter((/** @type {unknown} */ it) => it !== this);
    const restored = others.length ? [] : await projectReporters(vitest);
    await Promise.all(restored.map((it) => it.onInit?.(vitest)));
    // This reporter comes first, so that an exit code that another reporter sets stays.
    vitest.reporters = [this, ...others, ...restored];
  }

  /**
   * @param {Pool} pool
   * @param {Specification[]} specifications
   */
  async serve(pool, specifications) {
    const { config, projects, reporters, state } = this.vitest;
    const hasSetup = [config, ...projects.map((/** @type {Project} */ it) => it.config)].some((it) => it.globalSetup?.length);
    const paths = specifications.map((it) => real(it.moduleId));
    for await (const path of requestedFiles({ hasTeardown: hasSetup || reporters.length > 2 })) {
      const own = specifications.filter((_, at) => paths[at] === path);
      if (!own.length) emit({ failure: NOT_A_TEST });
      else await pool.runTests(own, []).catch((error) => emit({ failure: describe(error.errors?.[0]?.cause ?? error) }));
      /** @type {Task[]} */
      const files = state.getFiles([...new Set(own.map((it) => it.moduleId))]);
      for (const file of files) walk(file, files.length > 1 && file.projectName ? [file.projectName] : []);
      this.blameErrors();
    }
    this.exitCode = process.exitCode;
  }

  blameErrors() {
    const errors = this.vitest.state.getUnhandledErrors().slice(this.blamedErrors);
    this.blamedErrors += errors.length;
    if (this.vitest.config.dangerouslyIgnoreUnhandledErrors) return;
    for (const error of errors) emit({ failure: `unhandled: ${describe(error)}` });
  }

  /** The hook of Vitest 3 and later. */
  onTestRunEnd() {
    this.onFinished();
  }

  /** The hook of Vitest 3 and earlier. */
  onFinished() {
    if (this.ended || report.task().isListing) return;
    this.ended = true;
    this.blameErrors();
    // Every failure so far is reported. From here on, an exit code means that something else went wrong.
    process.exitCode = this.exitCode ?? 0;
    emit({ end: true });
  }
}
