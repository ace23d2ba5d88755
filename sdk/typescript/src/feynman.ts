// A batch is one entry with the `feynman` recipe. fbatch runs it; this file only follows it.
import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { cp } from "node:fs/promises";
import { join, relative, resolve } from "node:path";

import { Fbatch } from "./client.js";
import { RefusedError, StalledError, UsageError } from "./errors.js";
import type { ClientOptions } from "./program.js";
import type { State, Waited } from "./schemas/wait.js";

export interface BatchOptions extends ClientOptions {
  /** 1 by default. */
  iterations?: number;
  /** How many may run at once, within the project's own limit. */
  concurrency?: number;
  /** For one attempt: milliseconds, or a duration such as `"4h"`. */
  timeout?: number | string;
  /** Attempts in all, for each iteration. 0 is taken as 1. */
  maxRetries?: number;
  /** The name of a worker in fbatch.toml, which sets the model, the permissions and the tools. */
  worker?: string;
  budgetUsd?: number;
  /** Have the worker write a synthesis of the iterations. */
  synthesis?: boolean;
  /** The results are copied to `outputDir/runId`. They also stay in the project. */
  outputDir?: string;
  onProgress?: (event: ProgressEvent) => void;
  /** Cancels the batch. Iterations that have completed keep their files. */
  signal?: AbortSignal;
}

export interface ProgressEvent {
  type: "start" | "iteration-start" | "iteration-complete" | "iteration-failed" | "complete";
  /** The batch's id, which the client's methods and the command line take. */
  runId: string;
  iteration?: number;
  total: number;
  completed: number;
  failed: number;
  message: string;
}

export interface IterationResult {
  iteration: number;
  status: State;
  /** Absent if it never started. */
  startedAt?: Date;
  completedAt?: Date;
  /** Milliseconds of work. */
  duration: number;
  /** Absolute paths. */
  artifacts: string[];
  error?: string;
  /** The worker's own account. */
  output?: string;
}

export interface BatchResult {
  runId: string;
  topic: string;
  iterations: IterationResult[];
  completed: number;
  /** Cancelled ones included. */
  failed: number;
  /** Milliseconds from the call to the end. */
  totalDuration: number;
  outputDir: string;
  /** Null if the batch ended before there was anything to report. */
  reportPath: string | null;
  /** Null if the worker reported none. */
  costUsd: number | null;
}

/** Only the configuration may choose these, since they decide what runs and what it may do. */
const WORKER_KEYS = { model: "model", permissionMode: "permissions", allowedTools: "allowed_tools" };

const EVENT_TYPES: Partial<Record<State, ProgressEvent["type"]>> = {
  running: "iteration-start",
  completed: "iteration-complete",
  failed: "iteration-failed",
};

/** Runs a batch for each call of `execute`, and emits `progress`. */
export class FeynmanBatchExecutor extends EventEmitter<{ progress: [ProgressEvent] }> {
  constructor(
    readonly topic: string,
    readonly options: BatchOptions = {},
  ) {
    super();
  }

  /** Resolves even if iterations fail. Throws `StalledError` if the batch needs the user. */
  async execute(): Promise<BatchResult> {
    const { cwd, binary, env, outputDir, onProgress, signal, maxRetries, iterations = 1, ...entry } = this.options;
    for (const [option, key] of Object.entries(WORKER_KEYS)) {
      if ((entry as Record<string, unknown>)[option] !== undefined) {
        const fix = `set \`${key}\` in a [workers.NAME] table of fbatch.toml, and pass \`worker: "NAME"\``;
        throw new UsageError(`\`${option}\` belongs to a worker; ${fix}`);
      }
    }
    signal?.throwIfAborted();
    const [client, began] = [new Fbatch({ cwd, binary, env }), Date.now()];
    // Twins run once, so each batch has an id of its own.
    const runId = `feynman-${randomBytes(6).toString("hex")}`;
    const attempts = maxRetries === 0 ? 1 : maxRetries;
    await client.enqueue(this.topic, { ...entry, id: runId, recipe: "feynman", iterations, attempts, start: true });

    const reported = new Map<number, ProgressEvent["type"]>();
    const count = (type: string) => [...reported.values()].filter((last) => last === type).length;
    const counts = () => ({ completed: count("iteration-complete"), failed: count("iteration-failed") });
    const tell = (type: ProgressEvent["type"], message: string, iteration?: number) => {
      const event = { type, runId, iteration, total: iterations, ...counts(), message };
      onProgress?.(event);
      this.emit("progress", event);
    };
    const advance = (iteration: number, state: State) => {
      const type = EVENT_TYPES[state];
      if (type === undefined || reported.get(iteration) === type) return;
      reported.set(iteration, type);
      tell(type, `Iteration ${iteration} of ${iterations}: ${state}`, iteration);
    };

    tell("start", `Queued as ${runId}`);
    let item: Waited;
    try {
      for await (const { iteration, iteration_state: state } of client.events({ id: runId, follow: true, signal })) {
        if (iteration !== null && state !== null) advance(iteration, state);
      }
      item = await client.wait(runId, { signal });
    } catch (error) {
      if (signal?.aborted) await client.cancel(runId).catch(unlessFinished);
      throw error;
    }
    if (!["completed", "failed", "cancelled"].includes(item.state)) throw new StalledError(item);
    // An iteration that was cancelled has no attempt to tell of its end.
    for (const { iteration, state } of item.iterations) advance(iteration, state);
    const results = await collect(item, outputDir);
    tell("complete", `${counts().completed} of ${iterations} completed`);
    return { runId, topic: this.topic, ...results, ...counts(), totalDuration: Date.now() - began };
  }
}

function unlessFinished(error: unknown): void {
  if (!(error instanceof RefusedError)) throw error;
}

async function collect(item: Waited, copyTo: string | undefined) {
  const folder = item.folder ?? ".";
  const copies = copyTo !== undefined && item.report !== null;
  const outputDir = copies ? resolve(copyTo, item.id) : join(item.root, folder);
  if (copies) await cp(join(item.root, folder), outputDir, { recursive: true });
  const locate = (path: string) => join(outputDir, relative(folder, path));
  const date = (time: string | null) => (time === null ? undefined : new Date(time));
  const iterations = item.iterations.map((one): IterationResult => ({
    iteration: one.iteration,
    status: one.state,
    startedAt: date(one.started_at),
    completedAt: date(one.ended_at),
    duration: Math.round(one.elapsed_s * 1000),
    artifacts: one.artifacts.map((artifact) => locate(artifact.path)),
    error: one.reason ?? undefined,
    output: one.result ?? undefined,
  }));
  return {
    iterations,
    outputDir,
    reportPath: item.report === null ? null : locate(item.report),
    costUsd: item.cost_usd,
  };
}

/** Studies `topic` several times over and compares the results. Every call is a new batch. */
export function runFeynmanBatch(topic: string, options: BatchOptions = {}): Promise<BatchResult> {
  return new FeynmanBatchExecutor(topic, options).execute();
}
