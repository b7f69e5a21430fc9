// Chooses exactly one file, or lists all and runs none, and reports on it.
import report from "./report.cjs";

const { COVERAGE_WARNING, describe, real, target, tell } = report;

/**
 * @typedef {{state: string, duration?: number, retryCount?: number, note?: string, errors?: unknown[]}} Result
 * @typedef {{name: string, mode: string, filepath?: string, projectName?: string, tasks?: Task[], result?: Result}} Task
 * @typedef {Record<string, string[]>} Files By their kind: tests, and tests of types.
 * @typedef {{config: Record<string, any>, globTestFiles: (filters?: string[]) => Promise<Files>}} Project
 */

/**
 * @param {Task} task
 * @param {string[]} names Its own, after those of the suites around it.
 */
function walk({ mode, tasks, result }, names) {
  const name = names.join(" > ");
  const errors = result?.errors?.map(describe).join("\n");
  if (tasks) {
    if (errors) tell({ failure: name ? `${name}: ${errors}` : errors });
    for (const task of tasks) walk(task, [...names, task.name]);
    return;
  }
  // It has kept the other cases from running, so it is not this one's failure alone.
  if (errors?.includes("Unexpected .only")) tell({ failure: `${name}: ${errors}` });
  const state = result?.state ?? mode;
  const ms = result?.duration;
  if (state === "pass") tell({ case: { name, ms, status: result?.retryCount ? "flaky" : "passed" } });
  else if (state === "skip") tell({ case: { name, status: "skipped", why: result?.note } });
  else if (state === "todo") tell({ case: { name, status: "skipped", why: "todo" } });
  else tell({ case: { name, ms, status: "failed", why: errors || "it did not finish" } });
}

export default class Reporter {
  ignoresErrors = false;
  ended = false;

  /** @param {{config: Record<string, any>, projects: Project[]}} vitest */
  onInit({ config, projects }) {
    this.ignoresErrors = config.dangerouslyIgnoreUnhandledErrors;
    if (target && config.coverage.enabled && config.coverage.thresholds) tell({ warning: COVERAGE_WARNING });
    config.coverage.thresholds = undefined;
    for (const it of [config, ...projects.map((project) => project.config)]) {
      Object.assign(it, { allowOnly: false, bail: 0 }, target ? {} : { passWithNoTests: true });
    }
    for (const project of projects) {
      const glob = project.globTestFiles.bind(project);
      project.globTestFiles = async (filters) => {
        const kinds = Object.entries(await glob(target ? [] : filters));
        if (!target) for (const found of kinds.flatMap(([, files]) => files)) tell({ found });
        // To Vitest, a path on the command line is a substring.
        return Object.fromEntries(kinds.map(([kind, files]) => [kind, files.filter((it) => real(it) === target)]));
      };
    }
    if (!target) process.on("exit", () => tell({ end: "framework" }));
  }

  /**
   * From Vitest 3 on.
   * @param {{task: Task}[]} modules
   * @param {unknown[]} errors
   */
  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((it) => it.task), errors);
  }

  /**
   * Up to Vitest 3.
   * @param {Task[]} files
   * @param {unknown[]} errors
   */
  onFinished(files = [], errors = []) {
    if (!target || this.ended) return;
    this.ended = true;
    for (const file of files.filter((it) => real(it.filepath ?? "") === target)) {
      walk(file, files.length > 1 && file.projectName ? [file.projectName] : []);
    }
    if (!this.ignoresErrors) for (const error of errors) tell({ failure: `unhandled: ${describe(error)}` });
    tell({ end: "framework" });
  }
}
