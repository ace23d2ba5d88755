// Runs against the package named `fbatch` and the real program, which FBATCH_BINARY names.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";

import * as fbatch from "fbatch";

const { Fbatch, FeynmanBatchExecutor, runFeynmanBatch } = fbatch;
const BINARY = resolve(process.env.FBATCH_BINARY ?? "../../target/debug/fbatch");
const WORKER = resolve(process.env.FBATCH_TEST_WORKER ?? "../test-worker.sh");
const patient = { timeout: 120_000 };

/** A scratch project with nothing of this machine's environment. */
function project(t) {
  const cwd = mkdtempSync(join(tmpdir(), "fbatch-sdk-"));
  mkdirSync(join(cwd, "bin"));
  symlinkSync(BINARY, join(cwd, "bin/fbatch"));
  const settings = 'attempts = 1\nretry_delay = "0s"\nkeep_awake = false\n';
  writeFileSync(join(cwd, "fbatch.toml"), `${settings}[workers.test]\ncommand = [${JSON.stringify(WORKER)}]\n`);
  const options = { cwd, env: { PATH: `${cwd}/bin:/usr/bin:/bin`, HOME: cwd } };
  t.after(() => {
    spawnSync(BINARY, ["stop", "--now"], options);
    rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
  });
  return options;
}

async function all(events) {
  const seen = [];
  for await (const event of events) seen.push(event);
  return seen;
}

test("three iterations run, with progress events", patient, async (t) => {
  const [options, seen] = [project(t), []];
  const batch = await runFeynmanBatch('Tides & "waves"', {
    ...options,
    iterations: 3,
    concurrency: 1,
    onProgress: (event) => seen.push([event.type, event.iteration, event.completed, event.total]),
  });
  const steps = [1, 2, 3].flatMap((n) => [
    ["iteration-start", n, n - 1, 3],
    ["iteration-complete", n, n, 3],
  ]);
  assert.deepEqual(seen, [["start", undefined, 0, 3], ...steps, ["complete", undefined, 3, 3]]);
  assert.deepEqual([batch.completed, batch.failed, batch.iterations.length], [3, 0, 3]);
  assert.equal(batch.reportPath, join(batch.outputDir, "REPORT.md"));
  assert.match(readFileSync(batch.reportPath, "utf8"), /waves/);
  for (const one of batch.iterations) {
    assert.ok(one.status === "completed" && one.startedAt <= one.completedAt);
    assert.match(one.output, /moon/);
    const notes = one.artifacts.find((path) => path.endsWith("notes.md"));
    assert.match(readFileSync(notes, "utf8"), new RegExp(`iteration ${one.iteration}`));
  }
});

test("a failed iteration is counted once, and results are copied", patient, async (t) => {
  const [options, failures] = [project(t), []];
  const outputDir = join(options.cwd, "copies");
  const executor = new FeynmanBatchExecutor("Brittle", { ...options, iterations: 3, maxRetries: 2, outputDir });
  executor.on("progress", (event) => event.type === "iteration-failed" && failures.push(event.iteration));
  const batch = await executor.execute();
  assert.deepEqual([batch.completed, batch.failed, failures], [2, 1, [2]]);
  assert.match(batch.iterations[1].error, /the kiln is cold/);
  assert.equal(batch.reportPath, join(outputDir, batch.runId, "REPORT.md"));
  assert.ok([batch.reportPath, ...batch.iterations[0].artifacts].every(existsSync));
  const { attempts } = await new Fbatch(options).show(batch.runId);
  assert.equal(attempts.filter((attempt) => attempt.outcome.startsWith("failed")).length, 2);
});

test("the same topic at the same time gives two batches", patient, async (t) => {
  const options = project(t);
  const [one, other] = await Promise.all([runFeynmanBatch("Tides", options), runFeynmanBatch("Tides", options)]);
  assert.notEqual(one.outputDir, other.outputDir);
  assert.deepEqual([one.completed, other.completed], [1, 1]);
});

test("an abort cancels a batch, and a question stalls one", patient, async (t) => {
  const [options, controller] = [project(t), new AbortController()];
  const client = new Fbatch(options);
  const onProgress = (event) => event.type === "iteration-start" && controller.abort();
  await assert.rejects(runFeynmanBatch("Holds", { ...options, onProgress, signal: controller.signal }), {
    name: "AbortError",
  });
  assert.deepEqual(
    (await client.status()).items.map((item) => item.state),
    ["cancelled"],
  );
  const stalled = await runFeynmanBatch("Asks", options).catch((error) => error);
  assert.ok(stalled instanceof fbatch.StalledError);
  await client.answer(stalled.item.questions[0].id, { option: 1 });
  await client.start();
  assert.equal((await client.wait(stalled.item.id)).state, "completed");
});

test("the client queues, waits, follows and cancels", patient, async (t) => {
  const client = new Fbatch(project(t));
  const [title, body] = ["--Echo $HOME\u2028é", `worker: none\n${"long ".repeat(60_000)}end`];
  const id = await client.enqueue(title, { body, start: true, priority: -1, timeout: 60_000, budgetUsd: 2 });
  const item = await client.wait(id);
  assert.equal(readFileSync(join(item.root, item.report), "utf8"), `${title}\n\n${body}\n`);
  const events = await all(client.events({ id }));
  assert.deepEqual(
    events.map((event) => event.type),
    ["queued", "attempt_started", "attempt_ended", "finished"],
  );
  assert.deepEqual(await all(client.events({ after: events[2].position })), events.slice(3));

  const held = await client.enqueue("Holds", { start: true });
  for await (const event of client.events({ follow: true })) if (event.id === held && event.attempt) break;
  assert.equal((await client.wait(held, { timeout: 50 })).timed_out, true);
  await assert.rejects(client.wait(held, { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  assert.equal((await client.show(held)).state, "running");
  await client.cancel(held);
  assert.equal((await client.wait(held)).state, "cancelled");
  await assert.rejects(client.cancel(held), fbatch.RefusedError);
});

test("errors are typed, and say the fix", patient, async (t) => {
  const options = project(t);
  const refused = (promise, type, words) =>
    assert.rejects(promise, (error) => error instanceof type && words.test(error.message));
  const batch = (more, topic = "Tides") => runFeynmanBatch(topic, { ...options, ...more });
  await refused(batch({ iterations: 0 }), fbatch.UsageError, /`iterations` cannot be `0`/);
  await refused(batch({ worker: "tset" }), fbatch.UsageError, /did you mean `test`/);
  await refused(batch({ iteratons: 2 }), fbatch.UsageError, /unexpected argument '--iteratons'/);
  await refused(batch({ permissionMode: "plan" }), fbatch.UsageError, /set `permissions` in a \[workers/);
  await refused(batch({}, ""), fbatch.UsageError, /title must be one line/);
  await refused(batch({}, "a\0b"), fbatch.UsageError, /cannot be given/);
  await refused(batch({ cwd: join(options.cwd, "absent") }), fbatch.UsageError, /is not a folder/);
  await refused(batch({ env: { PATH: options.cwd } }), fbatch.NotInstalledError, /cargo install/);
  await refused(all(new Fbatch(options).events({ id: "nothing" })), fbatch.UsageError, /no item has the id/);
  assert.equal((await new Fbatch(options).status()).progress.total, 0);
  writeFileSync(join(options.cwd, "fbatch.toml"), "concurency = 2\n");
  await refused(batch({}), fbatch.ConfigError, /did you mean `concurrency`/);
});

test("an item is revised, and its diff is read", patient, async (t) => {
  const options = project(t);
  writeFileSync(join(options.cwd, "fbatch.toml"), 'workspace = "worktree"\n', { flag: "a" });
  writeFileSync(join(options.cwd, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
  for (const command of ["init -q", "add fbatch.toml", "commit -qm Start"]) {
    assert.equal(spawnSync("git", command.split(" "), options).status, 0);
  }
  const client = new Fbatch(options);
  const id = await client.enqueue("Draws", { start: true });
  await client.wait(id);

  await client.revise(id, { note: "--and a scale" });
  await client.start();
  assert.equal((await client.wait(id)).state, "completed");

  const paths = (await client.diff(id)).files.map((file) => file.path);
  assert.deepEqual(paths, ["map.txt", "scale.txt"]);
  const { patch } = await client.diff(id, { last: true });
  assert.ok(patch.includes("+1:100") && !patch.includes("+Brest"));
  assert.equal((await client.diff(id, { stat: true })).patch, "");
});
