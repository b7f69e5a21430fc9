// Starts the user's command as it is. `take-over.cjs` then takes the place of the `node --test` that the command starts.
"use strict";

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  launch: ({ program }) => ({ args: program.includes("--test") ? [] : ["--test"] }),
};
