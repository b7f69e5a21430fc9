export default {
  test: { globals: true, bail: 1, allowOnly: true, passWithNoTests: true, reporters: ["dot"], setupFiles: "globals.js" },
};
