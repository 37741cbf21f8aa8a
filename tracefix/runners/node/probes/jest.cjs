// Jest. Its arguments are changed once it has parsed them, and this file is its reporter.
'use strict';

const { orders, claim, end, result } = require('./report.cjs');
const { watch } = require('./watch.cjs');

const STATUS = { passed: 'passed', failed: 'failed' };
const NARROWED = {
  _: orders.selection,
  runTestsByPath: true,
  testPathPattern: undefined,
  testPathPatterns: undefined,
  // Errors lose their class and their cause on the way back from a worker.
  runInBand: true,
  maxWorkers: undefined,
  coverage: false,
  collectCoverage: false,
};

function hook(request, _parent, loaded) {
  if (request !== '@jest/core' || !loaded.runCLI) return loaded;
  const runCLI = (argv, projects) => {
    if (process.env.TRACEFIX_RUNNER) return loaded.runCLI(argv, projects);
    claim('jest');
    watch();
    const always = { reporters: ['default', __filename], bail: 0, passWithNoTests: true };
    const steered = { ...argv, ...always, ...(orders.selection && NARROWED) };
    return loaded.runCLI(steered, projects).then((results) => {
      end();
      return results;
    });
  };
  return { ...loaded, __esModule: true, runCLI };
}

class Reporter {
  static hook = hook;

  onTestResult(_test, { testFilePath: file, testResults, testExecError, failureMessage }) {
    for (const test of testResults) {
      const status = STATUS[test.status] ?? 'skipped';
      const error = status === 'failed' ? failure(test) : null;
      result(file, [...test.ancestorTitles, test.title], status, error);
    }
    if (testExecError && !/must contain at least one test/.test(testExecError.message)) {
      const { message, stack } = testExecError;
      const error = testExecError.name ? testExecError : printed(stack || message);
      result(file, [], 'error', error, failureMessage);
    }
  }
}

function failure({ failureDetails, failureMessages }) {
  const error = failureDetails?.[0];
  return error?.stack && error.name ? error : printed(failureMessages[0] ?? '');
}

function printed(stack) {
  const [, name, message] = stack.match(/^(?:([\w$]+): )?([^]*?)(?:\n\s+at |$)/);
  return { name: name ?? 'Error', message, stack };
}

module.exports = Reporter;
