// Runs the fbatch program. No shell is involved, and no process outlives the call that needs it.
import { spawn } from "node:child_process";
import { resolve } from "node:path";

import { ConfigError, FbatchError, NotInstalledError, RefusedError, UsageError } from "./errors.js";
import type { Failure } from "./schemas/error.js";

export interface ClientOptions {
  /** A folder in the project. The current one by default. */
  cwd?: string;
  /** The program. By default, `fbatch` on PATH. */
  binary?: string;
  /** The whole environment of fbatch and of the workers that it starts. This process's by default. */
  env?: Record<string, string | undefined>;
}

export interface Call {
  verb: string;
  /** By their names in camel case. fbatch itself refuses one that it does not know. */
  flags?: Record<string, unknown>;
  operands?: string[];
  input?: string;
  signal?: AbortSignal;
  /** The exit statuses that tell an outcome rather than a fault. */
  outcomes?: number[];
}

const ERRORS = { usage: UsageError, config: ConfigError, refused: RefusedError, io: FbatchError };

function flag([name, value]: [string, unknown]): string[] {
  const spelt = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  if (value === undefined || value === null || value === false) return [];
  if (value === true) return [spelt];
  return [value]
    .flat()
    .map((one) => `${spelt}=${typeof one === "number" || typeof one === "string" ? one : JSON.stringify(one)}`);
}

function notStarted(binary: string, cause: NodeJS.ErrnoException): FbatchError {
  if (cause.code === "ERR_INVALID_ARG_VALUE" || cause.code === "E2BIG") {
    return new UsageError(`fbatch cannot be given this argument: ${cause.message}`, { cause });
  }
  if (cause.code !== "ENOENT") return new FbatchError(`cannot start ${binary}: ${cause.message}`, { cause });
  const fix = "run `cargo install --locked --path .` in a checkout of fbatch, or give its path as `binary`";
  return new NotInstalledError(`cannot find ${binary}; to install it, ${fix}`, { cause });
}

function parse(line: string): object {
  let value: object;
  try {
    value = JSON.parse(line) as object;
  } catch (cause) {
    throw new FbatchError(`fbatch printed something that is not JSON: ${line.slice(0, 200)}`, { cause });
  }
  const { error } = value as Partial<Failure>;
  if (error) throw new (Object.hasOwn(ERRORS, error.kind) ? ERRORS[error.kind] : FbatchError)(error.message);
  return value;
}

/** Yields each line of JSON that the call prints. */
export async function* lines<T>(client: ClientOptions, call: Call): AsyncGenerator<T, void> {
  const { binary = "fbatch", cwd = ".", env } = client;
  const { verb, flags = {}, operands = [], input, signal, outcomes = [0] } = call;
  const args = ["--json", "-C", resolve(cwd), verb, ...Object.entries(flags).flatMap(flag), "--", ...operands];
  signal?.throwIfAborted();
  let child;
  try {
    child = spawn(binary, args, { env });
  } catch (error) {
    throw notStarted(binary, error as Error);
  }
  const ended = new Promise<number | string | null | Error>((done) => {
    child.once("error", done).once("close", (status, killedBy) => {
      done(status ?? killedBy);
    });
  });
  const stop = () => void child.kill();
  signal?.addEventListener("abort", stop);
  let [said, unfinished] = ["", ""];
  child.stderr.setEncoding("utf8").on("data", (more: string) => (said = (said + more).slice(-4000)));
  // fbatch may refuse the call before it has read all of its input.
  child.stdin.on("error", () => undefined).end(input);
  try {
    // Not readline, which also breaks at U+2028, a character that JSON leaves as it is.
    for await (const chunk of child.stdout.setEncoding("utf8") as AsyncIterable<string>) {
      const whole = (unfinished + chunk).split("\n");
      unfinished = whole.pop() ?? "";
      for (const line of whole) {
        signal?.throwIfAborted();
        yield parse(line) as T;
      }
    }
    const end = await ended;
    signal?.throwIfAborted();
    if (end instanceof Error) throw notStarted(binary, end);
    if (typeof end !== "number" || !outcomes.includes(end)) {
      throw new FbatchError(`fbatch ${verb} ended with ${String(end)}: ${said.trim()}`);
    }
  } finally {
    signal?.removeEventListener("abort", stop);
    if (child.pid !== undefined) stop();
  }
}

/** The one value that the call prints. */
export async function value<T>(client: ClientOptions, call: Call): Promise<T> {
  let last: T | undefined;
  for await (const line of lines<T>(client, call)) last = line;
  if (last === undefined) throw new FbatchError(`fbatch ${call.verb} printed nothing`);
  return last;
}
